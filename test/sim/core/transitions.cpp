#include "test/sim/core/transitions.hpp"

#include <cerrno>
#include <optional>

#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

constexpr auto kStateNames = std::to_array({"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"});

struct Masks {
    int required;
    int optional;
};

std::optional<Masks> masks_for(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
    const bool datagram = type == IBV_QPT_UD;
    const bool reliable = type == IBV_QPT_RC;
    const int admission = datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    const int initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | admission;
    const int running = IBV_QP_CUR_STATE | admission | (reliable ? IBV_QP_MIN_RNR_TIMER : 0);
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) return Masks{0, 0};
    if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) return Masks{initial, 0};
    if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return Masks{0, initial};
    if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) {
        const int path = datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
        const int responder = reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
        return Masks{path | responder, IBV_QP_PKEY_INDEX | admission};
    }
    if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
        const int retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
        return Masks{IBV_QP_SQ_PSN | (reliable ? retries : 0), running};
    }
    if (from == IBV_QPS_RTS && to == IBV_QPS_RTS) return Masks{0, running};
    return std::nullopt;
}

int check_ranges(const Qp& qp, const ibv_qp_attr& attr, int mask) {
    struct Range {
        int bit;
        const char* name;
        unsigned value;
        unsigned most;
    };
    const unsigned reads = qp.device->limits.reads_in_flight;
    const Range ranges[] = {
        {IBV_QP_PKEY_INDEX, "pkey_index", attr.pkey_index, kPkeyTableLength - 1},
        {IBV_QP_DEST_QPN, "dest_qp_num", attr.dest_qp_num, 0xffffff},
        {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr.max_dest_rd_atomic, reads},
        {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr.max_rd_atomic, reads},
        {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr.min_rnr_timer, 31},
        {IBV_QP_TIMEOUT, "timeout", attr.timeout, 31},
        {IBV_QP_RETRY_CNT, "retry_cnt", attr.retry_cnt, 7},
        {IBV_QP_RNR_RETRY, "rnr_retry", attr.rnr_retry, 7},
    };
    for (const Range& range : ranges) {
        if ((mask & range.bit) && range.value > range.most) {
            return broken(Rule::kAttributeValue, "%s is %u, above %u", range.name, range.value, range.most);
        }
    }
    return 0;
}

int check_path(const Qp& qp, const ibv_qp_attr& attr, int mask) {
    const Port* port = mask & IBV_QP_PORT ? port_of(*qp.device, attr.port_num) : &*qp.port;
    if (!port) return broken(Rule::kAttributeValue, "%s has no port %d", qp.device->name, attr.port_num);
    if ((mask & IBV_QP_PKEY_INDEX) && port->pkeys[attr.pkey_index] == 0) {
        if (port->tables_changed) return EINVAL;
        return broken(Rule::kAttributeValue, "there is no P_Key at index %d", attr.pkey_index);
    }
    if (!(mask & IBV_QP_AV)) return 0;
    if (const int error = check_address(*qp.device, attr.ah_attr)) return error;
    if (attr.ah_attr.port_num != port->number) {
        return broken(Rule::kAttributeValue, "the address is on port %d and the queue pair on port %d",
                      attr.ah_attr.port_num, port->number);
    }
    const Port* far = destination(*port, attr.ah_attr);
    const ibv_mtu most = far ? std::min(far->mtu, port->mtu) : port->mtu;
    if (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > most) {
        return broken(Rule::kPathMtu, "path_mtu has code %d; the path carries %u bytes", attr.path_mtu,
                      mtu_bytes(most));
    }
    return 0;
}

int check(const Qp& qp, const ibv_qp_attr& attr, int mask, ibv_qp_state to) {
    const ibv_qp_state from = qp.attr.qp_state;
    const auto masks = masks_for(qp.type, from, to);
    if (!masks)
        return broken(Rule::kTransition, "QP %#x: %s to %s", qp.number, kStateNames[from], kStateNames[to]);
    const int missing = masks->required & ~mask;
    const int extra = mask & ~(masks->required | masks->optional | IBV_QP_STATE);
    if (missing || extra) {
        return broken(Rule::kAttributeMask, "QP %#x, %s to %s: %#x is missing and %#x is not allowed",
                      qp.number, kStateNames[from], kStateNames[to], missing, extra);
    }
    const int error = check_ranges(qp, attr, mask);
    return error ? error : check_path(qp, attr, mask);
}

// An iWARP device ignores the attributes, and only its connection manager can start a queue pair.
int modify_iwarp(Qp& qp, ibv_qp_state to) {
    const ibv_qp_state from = qp.attr.qp_state;
    if (to == from) return 0;
    // It can be failed before its first step, by a thread that stops all queue pairs.
    if (from == IBV_QPS_ERR && to == IBV_QPS_INIT) return EINVAL;
    if (to == IBV_QPS_RTS) {
        broken(Rule::kIwarpManualRts, "QP %#x: only the connection manager can move it to RTS", qp.number);
        return EAGAIN;
    }
    if (to == IBV_QPS_ERR || to == IBV_QPS_SQD)
        fail_qp(qp);
    else if (to == IBV_QPS_RESET)
        reset_qp(qp);
    else if (from <= IBV_QPS_RTR && to <= IBV_QPS_RTR)
        qp.attr.qp_state = to;
    else
        return broken(Rule::kTransition, "QP %#x: %s to %s", qp.number, kStateNames[from], kStateNames[to]);
    return 0;
}

void apply(Qp& qp, const ibv_qp_attr& attr, int mask) {
    const auto take = [&](int bit, auto member) {
        if (mask & bit) qp.attr.*member = attr.*member;
    };
    take(IBV_QP_STATE, &ibv_qp_attr::qp_state);
    take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
    take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
    take(IBV_QP_PORT, &ibv_qp_attr::port_num);
    take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
    take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
    take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
    take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
    take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
    take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
    take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
    take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
    take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
    take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
    take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
    take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
    if (mask & IBV_QP_PORT) qp.port = port_of(*qp.device, attr.port_num);
    if (mask & IBV_QP_AV) qp.remote_port = destination(*qp.port, attr.ah_attr);
}

}  // namespace

int check_address(const Device& device, const ibv_ah_attr& address) {
    const Port* port = port_of(device, address.port_num);
    const int index = address.grh.sgid_index;
    if (!port) return broken(Rule::kAttributeValue, "%s has no port %d", device.name, address.port_num);
    if (address.sl > 15) return broken(Rule::kAttributeValue, "service level %d", address.sl);
    if (device.link == Link::kRoce && !address.is_global) {
        return broken(Rule::kAttributeValue, "an address on RoCE needs a global route header");
    }
    if (requires_grh(*port) && !address.is_global) {
        return broken(Rule::kAttributeValue, "%s:%d requires a global route header", device.name,
                      port->number);
    }
    if (address.is_global && (index >= kGidTableLength || !port->gids[index].valid)) {
        if (port->tables_changed) return EINVAL;
        return broken(Rule::kAttributeValue, "%s has no GID at index %d", device.name, index);
    }
    return 0;
}

int modify_qp(Qp& qp, const ibv_qp_attr& attr, int mask) {
    const ibv_qp_state to = mask & IBV_QP_STATE ? attr.qp_state : qp.attr.qp_state;
    if (qp.device->removed) return EIO;
    if (to > IBV_QPS_ERR) return broken(Rule::kTransition, "QP %#x: there is no state %d", qp.number, to);
    if (to != IBV_QPS_ERR && to != IBV_QPS_RESET && should_fail(Call::kModifyQp)) return ENOMEM;
    if (is_iwarp(qp)) return modify_iwarp(qp, to);
    // The device may fail a queue pair at any moment, so a step that loses that race is no fault.
    if (qp.attr.qp_state == IBV_QPS_ERR && (to == IBV_QPS_RTR || to == IBV_QPS_RTS)) return EINVAL;
    // Refused, but harmless: whoever stops queue pairs cannot know how far another thread has taken each.
    if (qp.attr.qp_state == IBV_QPS_RESET && to == IBV_QPS_ERR) return EINVAL;
    if (const int error = check(qp, attr, mask, to)) return error;
    if (to == IBV_QPS_ERR)
        fail_qp(qp);
    else if (to == IBV_QPS_RESET)
        reset_qp(qp);
    else
        apply(qp, attr, mask);
    if (to == IBV_QPS_RTR) qp_became_ready(qp);
    if (to == IBV_QPS_RTS && qp.type != IBV_QPT_UD && !is_self_test(qp)) note_connection();
    return 0;
}

}  // namespace btl_rdma::sim
