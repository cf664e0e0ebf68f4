// The attributes that every connector gives a queue pair, whoever supplied its path.
#pragma once

#include "connect/handshake.hpp"
#include "connect/settings.hpp"

namespace btl_rdma::cpc {

// The arguments of one ibv_modify_qp.
struct Transition {
    ibv_qp_attr attributes{};
    int mask = IBV_QP_STATE;
};

// Each of these adds its attributes to those that the connector has filled in, and then modifies the queue
// pair. They throw Error.
void move_to_init(ibv_qp* queue_pair, Transition transition, const Port& port);
void move_to_receive(ibv_qp* queue_pair, Transition transition, const Handshake& reply,
                     const ConnectSettings& settings);
void move_to_send(ibv_qp* queue_pair, Transition transition, const Handshake& reply,
                  const ConnectSettings& settings);

constexpr std::uint8_t kRetryForEver = 7;  // as rnr_retry: never give up on a receiver that is not ready

}  // namespace btl_rdma::cpc
