// Completion queues, their channels, and shared receive queues.
#include <bit>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/creation.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/kernel/command.hpp"

namespace btl_rdma::sim {

int create_channel(const Command& command) {
    const Guard guard;
    Mailbox* channel = open_mailbox(Kind::kCompChannel, nullptr);
    if (!channel) return errno;
    channel->device = &command.device;
    add_event_file(*channel);
    command.respond(ib_uverbs_create_comp_channel_resp{static_cast<uint32_t>(channel->fd)});
    return 0;
}

int create_cq(const Command& command) {
    // The two forms agree up to the channel.
    const auto request =
        command.request<ib_uverbs_ex_create_cq>(command.extended ? 0 : Command::kResponseAddress);
    const auto driver = command.driver_request<mlx5_ib_create_cq>(sizeof(ib_uverbs_create_cq));
    const Ring ring{driver.buf_addr, driver.db_addr, std::bit_ceil(request.cqe + 1), driver.cqe_size};
    Mailbox* channel = event_file(request.comp_channel);
    if (request.cqe > static_cast<uint32_t>(command.device.limits.cq_depth) || request.comp_vector != 0 ||
        (ring.stride != 64 && ring.stride != 128) || driver.cqe_comp_en ||
        (request.comp_channel >= 0 && !channel))
        return EINVAL;
    const Guard guard;
    Cq* cq = nullptr;
    const uint64_t pinned = charged(uint64_t{ring.entries} * ring.stride);
    if (const int error = make_cq(*command.file.context, channel, ring.entries, pinned, cq)) return error;
    cq->handle = reinterpret_cast<void*>(request.user_handle);
    add_ring(*cq, ring, command.file.fd, command.file.first_uar);
    cq->ring->ignores_overrun = command.extended && (request.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN);
    // A record of zeros would read as the first request to arm. This one reads as a request that was served.
    reinterpret_cast<uint32_t*>(ring.record)[1] = htobe32(3U << 28);

    ib_uverbs_ex_create_cq_resp response{};
    response.base.cq_handle = cq->number;
    response.base.cqe = ring.entries - 1;
    response.response_length = command.response_length(sizeof response);
    command.respond(response);
    command.driver_respond(sizeof response.base, mlx5_ib_create_cq_resp{cq->number, 0});
    return 0;
}

// libibverbs counts acknowledgements itself, so `unacked` is the number of all events that were read.
int destroy_cq(const Command& command) {
    const Guard guard;
    auto* cq = command.find<Cq>(Kind::kCq, command.request<ib_uverbs_destroy_cq>().cq_handle);
    if (!cq) return EINVAL;
    read_consumer_index(*cq);
    command.respond(ib_uverbs_destroy_cq_resp{cq->ring->events_read, cq->unacked - cq->ring->events_read});
    return remove_if_unused(*cq);
}

int create_srq(const Command& command) {
    const auto request = command.request<ib_uverbs_create_srq>();
    const auto driver = command.driver_request<mlx5_ib_create_srq>(sizeof request);
    const Ring ring{driver.buf_addr, driver.db_addr, std::bit_ceil(request.max_wr + 1),
                    std::bit_ceil(kSegmentBytes * (1 + std::max(request.max_sge, 1U)))};
    const uint32_t most = command.device.limits.srq_depth;
    if (most == 0 || driver.flags != 0) return EOPNOTSUPP;
    if (request.max_wr > most || ring.stride > kLargestReceiveWqe) return EINVAL;
    const Guard guard;
    auto* pd = command.find<Object>(Kind::kPd, request.pd_handle);
    if (!pd) return EINVAL;
    Srq* srq = nullptr;
    const ibv_srq_attr attr{ring.entries - 1, request.max_sge, 0};
    const uint64_t pinned = charged(uint64_t{ring.entries} * ring.stride);
    if (const int error = make_srq(*command.file.context, *pd, attr, pinned, srq)) return error;
    srq->handle = reinterpret_cast<void*>(request.user_handle);
    static_cast<Ring&>(srq->receives.ring) = ring;

    ib_uverbs_create_srq_resp response{};
    response.srq_handle = response.srqn = srq->number;
    response.max_wr = attr.max_wr;
    response.max_sge = attr.max_sge;
    command.respond(response);
    command.driver_respond(sizeof response, mlx5_ib_create_srq_resp{srq->number, 0});
    return 0;
}

int modify_srq(const Command& command) {
    const auto request = command.request<ib_uverbs_modify_srq>();
    const Guard guard;
    auto* srq = command.find<Srq>(Kind::kSrq, request.srq_handle);
    if (!srq || request.attr_mask != IBV_SRQ_LIMIT || request.srq_limit > srq->receives.depth) return EINVAL;
    srq->limit = request.srq_limit;
    return 0;
}

int query_srq(const Command& command) {
    const Guard guard;
    const auto* srq = command.find<Srq>(Kind::kSrq, command.request<ib_uverbs_query_srq>().srq_handle);
    if (!srq) return EINVAL;
    command.respond(ib_uverbs_query_srq_resp{srq->receives.depth, srq->receives.scatter, srq->limit, 0});
    return 0;
}

int destroy_srq(const Command& command) {
    const Guard guard;
    auto* srq = command.find<Srq>(Kind::kSrq, command.request<ib_uverbs_destroy_srq>().srq_handle);
    if (!srq) return EINVAL;
    command.respond(ib_uverbs_destroy_srq_resp{srq->unacked});
    return remove_if_unused(*srq);
}

}  // namespace btl_rdma::sim
