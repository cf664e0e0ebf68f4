#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Messages are Open MPI's, so they include its headers and its control traffic.
struct Counters {
    std::uint64_t messages_sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t ring_packets_sent = 0;
    std::uint64_t messages_packed = 0;
    std::uint64_t bytes_put = 0;
    std::uint64_t bytes_got = 0;
    std::uint64_t atomics = 0;
    std::uint64_t credit_stalls = 0;
    std::uint64_t connections = 0;
    std::uint64_t connections_closed = 0;
    std::uint64_t recoveries = 0;
    std::array<std::uint64_t, kMaxPorts> transfer_bytes_by_port{};
};

}  // namespace btl_rdma
