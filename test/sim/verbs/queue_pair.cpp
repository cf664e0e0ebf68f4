// Making, querying and destroying queue pairs and shared receive queues.
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/verbs/handles.hpp"

namespace btl_rdma::sim {
namespace {

// Asking for more than a device has is how its limits are found, so it breaks no rule.
int check_creation(ibv_pd* pd, const ibv_qp_init_attr& init) {
    const Device& device = device_of(pd->context);
    const Limits& limits = device.limits;
    const ibv_qp_cap& cap = init.cap;
    const bool unreliable = init.qp_type == IBV_QPT_UC || init.qp_type == IBV_QPT_UD;
    if (init.qp_type != IBV_QPT_RC && (!unreliable || device.link == Link::kIwarp)) return EOPNOTSUPP;
    if (!init.send_cq || !init.recv_cq || init.send_cq->context != pd->context ||
        init.recv_cq->context != pd->context || (init.srq && init.srq->context != pd->context)) {
        return broken(Rule::kForeignObject, "a queue pair's queues must be of its domain's context");
    }
    if (cap.max_send_wr > limits.queue_depth || cap.max_send_sge > limits.scatter) return EINVAL;
    if (!init.srq && (cap.max_recv_wr > limits.queue_depth || cap.max_recv_sge > limits.scatter))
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

Qp& make_qp(ibv_pd* pd, const ibv_qp_init_attr& init) {
    Device& device = device_of(pd->context);
    Process& process = this_process();
    Qp& qp = *make<Qp>();
    enroll(qp, Kind::kQp, process, device.id, next_qp_number(device));
    qp.device = &device;
    qp.port = port_of(device, 1);
    qp.member = qp.port->bonded ? device.next_member++ % 2 : 0;
    qp.context = &shared(pd->context);
    qp.pd = &shared(pd);
    qp.send_cq = &shared(init.send_cq);
    qp.receive_cq = &shared(init.recv_cq);
    qp.srq = init.srq ? &shared(init.srq) : nullptr;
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
    return qp;
}

}  // namespace

ibv_qp* create_queue_pair(ibv_pd* pd, ibv_qp_init_attr* init, uint64_t operations) {
    block_for(options().create_qp_ms);
    return create_on<ibv_qp, QpHandle>(pd->context, [&](QpHandle& handle) {
        if (const int error = check_creation(pd, *init)) return error;
        const uint64_t bytes = qp_bytes(*init, operations);
        if (!can_pin_more(bytes)) return ENOMEM;
        if (init->srq) init->cap.max_recv_wr = init->cap.max_recv_sge = 0;
        handle.shared = &make_qp(pd, *init);
        handle.shared->handle = &handle;
        handle.extended_operations = operations;
        set_pinned(*handle.shared, bytes);
        ibv_qp& visible = handle.visible.qp_base;
        visible.context = pd->context;
        visible.qp_context = init->qp_context;
        visible.pd = pd;
        visible.send_cq = init->send_cq;
        visible.recv_cq = init->recv_cq;
        visible.srq = init->srq;
        visible.qp_num = handle.shared->number;
        visible.qp_type = init->qp_type;
        return 0;
    });
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) { return create_queue_pair(pd, init, 0); }

int ibv_query_qp(ibv_qp* visible, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
    const Guard guard;
    const Qp& qp = shared(visible);
    if (qp.device->removed) return report(EIO);
    *attr = qp.attr;
    attr->cur_qp_state = attr->qp_state;
    if (mask & IBV_QP_STATE) visible->state = attr->qp_state;
    *init = {visible->qp_context, visible->send_cq, visible->recv_cq, visible->srq,
             qp.attr.cap,         qp.type,          qp.signal_all};
    return 0;
}

int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t flags) {
    return options().in_order && flags == 0;
}
int ibv_query_ece(ibv_qp*, ibv_ece*) { return report(EOPNOTSUPP); }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return report(EOPNOTSUPP); }
int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return report(EOPNOTSUPP); }
int ibv_destroy_qp(ibv_qp* qp) { return destroy(qp); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
    const Limits& limits = device_of(pd->context).limits;
    const ibv_srq_attr& attr = init->attr;
    if (limits.srq_depth == 0) return refuse(EOPNOTSUPP);
    if (attr.max_wr == 0 || attr.max_wr > limits.srq_depth || attr.max_sge > limits.scatter)
        return refuse(EINVAL);
    return create_on<ibv_srq, SrqHandle>(pd->context, [&](SrqHandle& handle) {
        if (should_fail(Call::kCreateSrq) || !can_pin_more(srq_bytes(attr))) return ENOMEM;
        Srq& srq = *(handle.shared = &make_object<Srq>(Kind::kSrq, &handle));
        srq.context = &shared(pd->context);
        srq.pd = &shared(pd);
        ++srq.pd->users;
        set_pinned(srq, srq_bytes(attr));
        srq.receives.depth = attr.max_wr;
        srq.receives.scatter = attr.max_sge;
        handle.visible.context = pd->context;
        handle.visible.srq_context = init->srq_context;
        handle.visible.pd = pd;
        return 0;
    });
}

int ibv_modify_srq(ibv_srq* visible, ibv_srq_attr* attr, int mask) {
    const Guard guard;
    Srq& srq = shared(visible);
    if (device_of(visible->context).removed) return report(EIO);
    if (mask != IBV_SRQ_LIMIT || attr->srq_limit > srq.receives.depth) return report(EINVAL);
    srq.limit = attr->srq_limit;
    return 0;
}

int ibv_query_srq(ibv_srq* visible, ibv_srq_attr* attr) {
    const Guard guard;
    const Srq& srq = shared(visible);
    if (device_of(visible->context).removed) return report(EIO);
    *attr = {srq.receives.depth, srq.receives.scatter, srq.limit};
    return 0;
}

int ibv_destroy_srq(ibv_srq* srq) { return destroy(srq); }

}  // extern "C"
}  // namespace btl_rdma::sim
