#include "connect/queue_pair_setup.hpp"

#include <algorithm>

#include "connect/connector.hpp"

namespace btl_rdma::cpc {
namespace {

// The code for an RNR delay of 0.12 ms. The kernel's default, 655 ms, would make each empty shared receive
// queue a long stall.
constexpr std::uint8_t kMinRnrTimer = 7;

void move(ibv_qp* queue_pair, Transition& transition, ibv_qp_state state, const char* action) {
    transition.attributes.qp_state = state;
    check(ibv_modify_qp(queue_pair, &transition.attributes, transition.mask), action);
}

}  // namespace

void move_to_init(ibv_qp* queue_pair, Transition transition, const Port& port) {
    transition.attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if (port.device->limits.atomic_cap != IBV_ATOMIC_NONE)
        transition.attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    transition.mask |= IBV_QP_ACCESS_FLAGS;
    move(queue_pair, transition, IBV_QPS_INIT, "cannot move a queue pair to INIT");
}

void move_to_receive(ibv_qp* queue_pair, Transition transition, const Handshake& reply,
                     const ConnectSettings& settings) {
    ibv_qp_attr& attributes = transition.attributes;
    // RDMA CM takes a RoCE path's MTU from the initiator's port alone, which may be more than the acceptor's
    // allows.
    attributes.path_mtu = std::min(attributes.path_mtu, reply.mtu);
    attributes.max_dest_rd_atomic = reply.read_depth;
    attributes.min_rnr_timer = kMinRnrTimer;
    if (settings.service_level != 0) attributes.ah_attr.sl = settings.service_level;
    if (settings.traffic_class != 0) attributes.ah_attr.grh.traffic_class = settings.traffic_class;
    transition.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    try {
        move(queue_pair, transition, IBV_QPS_RTR, "cannot move a queue pair to RTR");
    } catch (const Error& error) {
        // On RoCE the kernel asks for the peer's Ethernet address here, and a dead link gives no answer.
        if (cause_of(error.error_number()) != AttemptError::kNoAnswer) throw;
        throw AttemptFailed(AttemptError::kRouteDead, error.what());
    }
}

void move_to_send(ibv_qp* queue_pair, Transition transition, const Handshake& reply,
                  const ConnectSettings& settings) {
    ibv_qp_attr& attributes = transition.attributes;
    attributes.timeout = settings.ack_timeout;
    attributes.retry_cnt = settings.retry_count;
    attributes.rnr_retry = kRetryForEver;
    attributes.max_rd_atomic = reply.read_depth;
    transition.mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    move(queue_pair, transition, IBV_QPS_RTS, "cannot move a queue pair to RTS");
}

}  // namespace btl_rdma::cpc
