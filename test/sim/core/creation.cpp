#include "test/sim/core/creation.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "test/sim/core/gpu_memory.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

// Faults the pages in, as pinning does, which also shows whether they are there and writable.
bool can_pin(uint64_t start, uint64_t bytes, bool writable) {
    static const bool can_populate = syscall(SYS_madvise, 0, 0, MADV_POPULATE_READ) == 0;
    if (!can_populate) return syscall(SYS_msync, start, bytes, MS_ASYNC) == 0;
    return syscall(SYS_madvise, start, bytes, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

int check_access(unsigned access) {
    constexpr unsigned kNeedsLocalWrite = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    constexpr unsigned kKnown = kNeedsLocalWrite | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    if (access & ~kKnown) return EOPNOTSUPP;
    if ((access & kNeedsLocalWrite) && !(access & IBV_ACCESS_LOCAL_WRITE)) {
        return broken(Rule::kRegistrationAccess, "remote write and remote atomic need local write");
    }
    return 0;
}

uint32_t next_key_number(Device& device) {
    do {
        device.last_key = device.last_key % 0xffffff + 1;
    } while (find_object(Kind::kMr, device.id, device.last_key));
    return device.last_key;
}

uint64_t whole_pages(const Region& region) {
    const uint64_t page = getpagesize();
    return (region.start % page + region.length + page - 1) / page * page;
}

// Asking for more than a device has is how its limits are found, so it breaks no rule.
int check_creation(const QpParts& parts, const ibv_qp_init_attr& init) {
    const Device& device = *parts.context->device;
    const Limits& limits = device.limits;
    const ibv_qp_cap& cap = init.cap;
    const bool unreliable = init.qp_type == IBV_QPT_UC || init.qp_type == IBV_QPT_UD;
    if (init.qp_type != IBV_QPT_RC && (!unreliable || device.link == Link::kIwarp)) return EOPNOTSUPP;
    if (!parts.send_cq || !parts.receive_cq || parts.send_cq->context != parts.context ||
        parts.receive_cq->context != parts.context || (parts.srq && parts.srq->context != parts.context)) {
        return broken(Rule::kForeignObject, "a queue pair's queues must be of its domain's context");
    }
    if (cap.max_send_wr > limits.queue_depth || cap.max_send_sge > limits.scatter) return EINVAL;
    if (!parts.srq && (cap.max_recv_wr > limits.queue_depth || cap.max_recv_sge > limits.scatter))
        return EINVAL;
    if (cap.max_inline_data > limits.inline_bytes) return EINVAL;
    const uint32_t live = this_process().live[static_cast<size_t>(Kind::kQp)];
    const bool full = live >= options().qp_limit || device.counts.queue_pairs >= options().device_qps;
    return should_fail(Call::kCreateQp) || full ? ENOMEM : 0;
}

uint32_t next_qp_number(Device& device) {
    do {
        device.last_qp_number = std::max(2U, (device.last_qp_number + 1) & 0xffffff);
    } while (find_qp(device, device.last_qp_number));
    return device.last_qp_number;
}

}  // namespace

int make_context(Device& device, Mailbox*& made) {
    if (device.removed) return EIO;
    if (should_fail(Call::kOpenDevice)) return ENOMEM;
    made = open_mailbox(Kind::kContext, nullptr);
    if (!made) return errno;
    made->device = &device;
    ++device.counts.opens;
    return 0;
}

int fault_in(Region& region) {
    const uint64_t page = getpagesize();
    const auto [start, length, iova, access, is_on_gpu] = region;
    if (const int error = check_access(access)) return error;
    if (length == 0 || start + length < start || iova % page != start % page) return EINVAL;
    if (attach_peer_memory(region) == 0) return 0;
    if (whole_pages(region) > memlock_limit()) return ENOMEM;
    return can_pin(start - start % page, whole_pages(region), access & IBV_ACCESS_LOCAL_WRITE) ? 0 : EFAULT;
}

int make_mr(Device& device, Object& pd, const Region& region, Mr*& made) {
    const uint64_t pinned = region.is_on_gpu ? 0 : whole_pages(region);
    if (should_fail(Call::kRegMr) || !can_pin_more(pinned)) {
        detach(region);
        return ENOMEM;
    }
    Mr& mr = *(made = make<Mr>());
    enroll(mr, Kind::kMr, this_process(), device.id, next_key_number(device));
    mr.pd = &pd;
    ++pd.users;
    mr.address = region.start;
    mr.iova = region.iova;
    mr.length = region.length;
    mr.access = region.access;
    mr.is_on_gpu = region.is_on_gpu;
    set_pinned(mr, pinned);
    ++device.counts.registrations;
    device.counts.registered_bytes += region.length;
    ++this_process().counts.registrations;
    return 0;
}

int make_cq(Mailbox& context, Mailbox* channel, uint32_t depth, uint64_t pinned, Cq*& made) {
    if (context.device->broken) return EIO;
    if (should_fail(Call::kCreateCq) || !can_pin_more(pinned)) return ENOMEM;
    Cq& cq = *(made = make<Cq>());
    enroll(cq, Kind::kCq, this_process(), context.device->id, ++fabric().last_number);
    cq.context = &context;
    ++context.users;
    cq.depth = depth;
    set_pinned(cq, pinned);
    cq.channel = channel;
    if (channel) ++channel->users;
    return 0;
}

int make_srq(Mailbox& context, Object& pd, const ibv_srq_attr& attr, uint64_t pinned, Srq*& made) {
    if (should_fail(Call::kCreateSrq) || !can_pin_more(pinned)) return ENOMEM;
    Srq& srq = *(made = &make_object<Srq>(Kind::kSrq, nullptr));
    srq.context = &context;
    srq.pd = &pd;
    ++pd.users;
    set_pinned(srq, pinned);
    srq.receives.depth = attr.max_wr;
    srq.receives.scatter = attr.max_sge;
    return 0;
}

int make_qp(const QpParts& parts, ibv_qp_init_attr& init, uint64_t pinned, Qp*& made) {
    if (const int error = check_creation(parts, init)) return error;
    if (!can_pin_more(pinned)) return ENOMEM;
    if (parts.srq) init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
    Device& device = *parts.context->device;
    Process& process = this_process();
    Qp& qp = *(made = make<Qp>());
    enroll(qp, Kind::kQp, process, device.id, next_qp_number(device));
    qp.device = &device;
    qp.port = port_of(device, 1);
    qp.member = qp.port->bonded ? device.next_member++ % 2 : 0;
    qp.context = parts.context;
    qp.pd = parts.pd;
    qp.send_cq = parts.send_cq;
    qp.receive_cq = parts.receive_cq;
    qp.srq = parts.srq;
    ++qp.pd->users;
    ++qp.send_cq->users;
    ++qp.receive_cq->users;
    if (qp.srq) ++qp.srq->users;
    qp.type = init.qp_type;
    qp.signal_all = init.sq_sig_all;
    qp.attr.cap = init.cap;
    qp.receives.depth = init.cap.max_recv_wr;
    qp.receives.scatter = init.cap.max_recv_sge;
    device.counts.most_queue_pairs = std::max(device.counts.most_queue_pairs, ++device.counts.queue_pairs);
    ++process.counts.qps_created;
    process.counts.peak_qps =
        std::max<uint64_t>(process.counts.peak_qps, process.live[static_cast<size_t>(Kind::kQp)]);
    set_pinned(qp, pinned);
    return 0;
}

}  // namespace btl_rdma::sim
