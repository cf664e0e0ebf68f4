// The thread of the supervisor that watches the doorbells of every ConnectX, and does the adapters' work.
#pragma once

#include <stop_token>

namespace btl_rdma::sim {

void run_engine(const std::stop_token& stop);
// Returns the number of this call.
unsigned wake_engine();

// These are called without the lock.
// Returns once every doorbell so far has been heard.
void await_round();
// Returns once all that has been rung is carried out, but for requests whose peer cannot take them.
void settle();

}  // namespace btl_rdma::sim
