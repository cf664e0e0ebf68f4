// Connecting, accepting and parting, and the queue-pair attributes that a connection yields.
#include <infiniband/ib.h>

#include <algorithm>

#include "test/sim/cm/identifier.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

// What fits in each InfiniBand message. An IP request gives 36 bytes to its addresses.
constexpr uint8_t kIpRequestBytes = 56;
constexpr uint8_t kIbRequestBytes = 92;
constexpr uint8_t kReplyBytes = 196;
constexpr uint8_t kRejectBytes = 148;

int set_private_data(CmId& id, const void* data, uint8_t length, uint8_t most) {
    if (!data) length = 0;
    if (length > most && !is_iwarp(id)) {
        return broken(Rule::kCmPrivateData, "%d bytes of private data where %d fit", length, most);
    }
    id.ours.data = {};
    if (length) memcpy(id.ours.data.data(), data, length);
    id.ours.param.private_data_len = length;
    return 0;
}

int set_offer(CmId& id, const ibv_qp* qp, const rdma_conn_param* given, uint8_t most_bytes) {
    if (!given && !qp) return broken(Rule::kCmState, "a connection needs parameters or a queue pair");
    rdma_conn_param param =
        given ? *given : rdma_conn_param{nullptr, 0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 0, 7, 7, 0, 0};
    const uint8_t reads = id.port->device->limits.reads_in_flight;
    const bool accepting = id.state == CmState::kRequestReceived;
    for (const auto depth : {&rdma_conn_param::responder_resources, &rdma_conn_param::initiator_depth}) {
        if (param.*depth == RDMA_MAX_RESP_RES)
            param.*depth = accepting ? std::min(reads, id.theirs.param.*depth) : reads;
        if (param.*depth > reads)
            return broken(Rule::kReadDepth, "%d reads in flight, above %d", param.*depth, reads);
    }
    if (qp) param.qp_num = qp->qp_num;
    param.retry_count = std::min<uint8_t>(accepting ? id.theirs.param.retry_count : param.retry_count, 7);
    param.rnr_retry_count = std::min<uint8_t>(param.rnr_retry_count, 7);
    id.ours.param = param;
    id.ours.param.private_data = nullptr;
    return set_private_data(id, param.private_data, param.private_data_len, most_bytes);
}

int request(CmId& id, const ibv_qp* qp, const rdma_conn_param* param) {
    if (has_lost_device(id)) return ENODEV;
    if (id.state != CmState::kRouteResolved)
        return broken(Rule::kCmState, "a connect without a resolved route");
    const bool native = id.target.family == AF_IB;
    if (const int error = set_offer(id, qp, param, native ? kIbRequestBytes : kIpRequestBytes)) return error;
    if (native && (id.ours.data[0] != 0 || id.ours.data[1] != 0)) {
        return broken(Rule::kCmReservedBytes, "the kernel uses the first two bytes of an AF_IB request");
    }
    if (is_iwarp(id) && !find_qp(*id.port->device, id.ours.param.qp_num)) return EINVAL;
    if (id.target.port == 0 && id.port->device->has(kRefusesPortZero)) return EINVAL;
    if (should_fail(Call::kConnect)) return ENOMEM;
    send_request(id);
    return 0;
}

// The peer may end a connection at any moment, so finding it ended breaks no rule.
int check_state(const CmId& id, CmState wanted, const char* call) {
    if (id.state == wanted) return 0;
    return id.state > CmState::kEstablished ? EINVAL : broken(Rule::kCmState, "%s is out of turn", call);
}

int initial_attributes(const CmId& id, ibv_qp_attr& attr, int& mask) {
    const int index = find_pkey(*id.port, id.state < CmState::kRequestSent ? id.source.pkey : id.path.pkey);
    if (index < 0) return ENOENT;
    mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    attr.pkey_index = index;
    attr.port_num = id.port->number;
    // No access is given before there is a connection, so INIT has to be entered a second time.
    if (id.state < CmState::kRequestSent) return 0;
    const CmOffer& agreed = id.state == CmState::kRequestSent ? id.ours : id.theirs;
    attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (agreed.param.responder_resources)
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    return 0;
}

ibv_ah_attr address_of(const CmId& id) {
    const Port& far = *id.path.remote_port;
    const bool roce = id.port->device->link == Link::kRoce;
    ibv_ah_attr address{};
    address.port_num = id.port->number;
    address.sl = id.path.service_level;
    address.dlid = roce ? 0 : far.lid;
    address.is_global = id.path.hop_limit > 0;
    if (!address.is_global) return address;
    address.grh.dgid = roce ? id.target.gid : far.gids[0].value;
    address.grh.sgid_index = roce ? find_gid(*id.port, id.source.gid) : 0;
    address.grh.hop_limit = id.path.hop_limit;
    address.grh.traffic_class = id.path.traffic_class;
    return address;
}

int attributes(const CmId& id, ibv_qp_attr& attr, int& mask) {
    const ibv_qp_state state = attr.qp_state;
    attr = {};
    attr.qp_state = state;
    if (!id.port) return broken(Rule::kCmState, "attributes are asked of an identifier with no device");
    if (id.state > CmState::kEstablished) return EINVAL;
    if (is_iwarp(id)) {
        attr.port_num = id.port->number;
        attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        const bool leaves_state = state == IBV_QPS_RTS && id.state >= CmState::kRequestSent;
        mask = IBV_QP_PORT | (leaves_state ? 0 : IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);
        return 0;
    }
    if (state == IBV_QPS_INIT) return initial_attributes(id, attr, mask);
    if (id.state < CmState::kRequestReceived || (state != IBV_QPS_RTR && state != IBV_QPS_RTS)) {
        return broken(Rule::kCmState, "the attributes for state %d are not known yet", state);
    }
    const rdma_conn_param& agreed = id.state == CmState::kReplySent ? id.ours.param : id.theirs.param;
    if (state == IBV_QPS_RTR) {
        mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        attr.ah_attr = address_of(id);
        attr.path_mtu = id.path.mtu;
        attr.dest_qp_num = id.theirs.param.qp_num;
        attr.rq_psn = id.ours.psn;
        attr.max_dest_rd_atomic = agreed.responder_resources;
        return 0;
    }
    mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
    attr.sq_psn = id.theirs.psn;
    attr.timeout = id.ack_timeout;
    attr.retry_cnt = id.theirs.param.retry_count;
    attr.rnr_retry = id.theirs.param.rnr_retry_count;
    attr.max_rd_atomic = agreed.initiator_depth;
    return 0;
}

int move_to(rdma_cm_id* id, ibv_qp* qp, ibv_qp_state state, const rdma_conn_param* accepted) {
    ibv_qp_attr attr{};
    attr.qp_state = state;
    int mask = 0;
    if (rdma_init_qp_attr(id, &attr, &mask) != 0) return errno;
    if (accepted) {
        attr.max_dest_rd_atomic = accepted->responder_resources;
        attr.max_rd_atomic = accepted->initiator_depth;
    }
    return ibv_modify_qp(qp, &attr, mask);
}

int attach(rdma_cm_id* id, ibv_qp* qp) {
    if (!qp) return -1;
    if (const int error = move_to(id, qp, IBV_QPS_INIT, nullptr)) {
        ibv_destroy_qp(qp);
        return cm_result(error);
    }
    id->qp = qp;
    id->pd = qp->pd;
    return 0;
}

int check_domain(const rdma_cm_id* id, const ibv_pd* pd) {
    if (id->qp || !id->verbs) return broken(Rule::kCmState, "the identifier has a queue pair, or no device");
    if (!pd) return EOPNOTSUPP;
    return pd->context == id->verbs
               ? 0
               : broken(Rule::kForeignObject, "the domain is not of the identifier's context");
}

}  // namespace

int start_queue_pair(rdma_cm_id* id, const rdma_conn_param* accepted) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        if (const int error = id->qp ? move_to(id, id->qp, state, accepted) : 0) return error;
    }
    return 0;
}

void stop_queue_pair(rdma_cm_id* id) {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    if (id->qp) ibv_modify_qp(id->qp, &attr, IBV_QP_STATE);
}

extern "C" {

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) {
    return cm_result(locked([&] { return attributes(shared(id), *attr, *mask); }));
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* init) {
    const int error = check_domain(id, pd);
    return error ? cm_result(error) : attach(id, ibv_create_qp(pd, init));
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* init) {
    const int error = check_domain(id, init->pd);
    return error ? cm_result(error) : attach(id, ibv_create_qp_ex(id->verbs, init));
}

void rdma_destroy_qp(rdma_cm_id* id) {
    if (id->qp) ibv_destroy_qp(id->qp);
    id->qp = nullptr;
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* param) {
    constexpr uint64_t kMapperTimeoutMs = 10000;
    if (options().port_mapper_silent && is_iwarp(shared(id))) block_for(kMapperTimeoutMs);
    return conclude(id, locked([&] { return request(shared(id), id->qp, param); }));
}

int rdma_accept(rdma_cm_id* visible, rdma_conn_param* param) {
    CmId& id = shared(visible);
    const auto check = [&] { return check_state(id, CmState::kRequestReceived, "rdma_accept"); };
    int error = locked([&] {
        if (const int refusal = check()) return refusal;
        return should_fail(Call::kAccept) ? ENOMEM : set_offer(id, visible->qp, param, kReplyBytes);
    });
    if (error) return cm_result(error);
    error = start_queue_pair(visible, &id.ours.param);
    if (!error) error = locked([&] { return check() ? EINVAL : send_reply(id); });
    if (error) stop_queue_pair(visible);
    return conclude(visible, error);
}

int rdma_establish(rdma_cm_id* visible) {
    const Guard guard;
    CmId& id = shared(visible);
    if (visible->qp)
        return cm_result(broken(Rule::kCmState, "rdma_establish is for a queue pair of the caller's"));
    const int error = check_state(id, CmState::kReplyReceived, "rdma_establish");
    if (!error) send_ready(id);
    return cm_result(error);
}

int rdma_notify(rdma_cm_id* visible, ibv_event_type event) {
    const Guard guard;
    CmId& id = shared(visible);
    if (event != IBV_EVENT_COMM_EST || id.state != CmState::kReplySent) {
        return cm_result(id.state == CmState::kEstablished ? EISCONN : EINVAL);
    }
    id.state = CmState::kEstablished;
    raise_event(id, RDMA_CM_EVENT_ESTABLISHED);
    return 0;
}

int rdma_reject(rdma_cm_id* visible, const void* data, uint8_t length) {
    const Guard guard;
    CmId& id = shared(visible);
    if (id.state < CmState::kRequestSent)
        return cm_result(broken(Rule::kCmState, "there is nothing to reject"));
    if (id.state >= CmState::kEstablished) return cm_result(EINVAL);
    const int error = set_private_data(id, data, length, kRejectBytes);
    if (!error) send_reject(id);
    return cm_result(error);
}

int rdma_disconnect(rdma_cm_id* visible) {
    await_driver(shared(visible));
    stop_queue_pair(visible);
    const Guard guard;
    if (shared(visible).state < CmState::kRequestSent) return cm_result(EINVAL);
    disconnect(shared(visible));
    return 0;
}

}  // extern "C"
}  // namespace btl_rdma::sim
