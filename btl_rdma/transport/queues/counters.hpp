#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Messages are Open MPI's, so they include its headers and its control traffic.
struct PortCounters {
    std::uint64_t messages_sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t rdma_bytes = 0;  // of this process's puts, gets and device atomics
};

struct Counters {
    std::uint64_t ring_frags_sent = 0;
    std::uint64_t messages_packed = 0;
    std::uint64_t puts = 0;
    std::uint64_t bytes_put = 0;
    std::uint64_t gets = 0;
    std::uint64_t bytes_got = 0;
    std::uint64_t atomics = 0;
    std::uint64_t gpu_direct_bytes = 0;  // of the puts and gets that a device moved to or from GPU memory
    std::uint64_t credit_stalls = 0;
    std::uint64_t peers = 0;
    std::uint64_t connections = 0;
    std::uint64_t connections_closed = 0;
    std::uint64_t recoveries = 0;
    std::array<PortCounters, kMaxPorts> by_port{};

    [[nodiscard]] std::uint64_t total(std::uint64_t PortCounters::*member) const {
        std::uint64_t sum = 0;
        for (const PortCounters& port : by_port) sum += port.*member;
        return sum;
    }
};

}  // namespace btl_rdma
