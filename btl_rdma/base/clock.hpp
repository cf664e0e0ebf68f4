#pragma once

#include <chrono>

namespace btl_rdma {

// The clock of every time-out. Setting the date does not move it.
using Clock = std::chrono::steady_clock;

}  // namespace btl_rdma
