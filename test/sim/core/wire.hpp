// One attempt to carry one request to its destination, with every check that either end would make.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

struct Outcome {
    ibv_wc_status status = IBV_WC_SUCCESS;
    Wait wait = Wait::kNone;
    const char* reason = "";
    Qp* peer = nullptr;  // the one waited for; with no wait, one that must fail
    ibv_event_type peer_event = IBV_EVENT_QP_FATAL;
};

Outcome transmit(Qp& qp, Request& request);

// Turns a write into one that holds its own data and is complete before it lands. Null if it cannot be.
Request* complete_early(Qp& qp, Request& request);

inline bool is_atomic(ibv_wr_opcode opcode) {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}
inline bool fetches(ibv_wr_opcode opcode) { return opcode == IBV_WR_RDMA_READ || is_atomic(opcode); }
inline bool is_send(ibv_wr_opcode opcode) { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
inline bool has_immediate(ibv_wr_opcode opcode) {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

}  // namespace btl_rdma::sim
