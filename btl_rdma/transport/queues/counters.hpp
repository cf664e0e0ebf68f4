#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Element N counts the sizes above 2^N bytes and up to 2^(N+1), and element 0 takes a single byte too.
using SizeHistogram = std::array<std::uint64_t, 64>;
// That element, for a size above 1. It is one instruction.
constexpr std::size_t size_class(std::size_t bytes) {
    return 63 ^ static_cast<unsigned>(__builtin_clzll(bytes - 1));
}

template <std::size_t Size>
constexpr std::uint64_t sum_of(const std::array<std::uint64_t, Size>& counts) {
    return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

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
    std::uint64_t bytes_put = 0;
    std::uint64_t bytes_got = 0;
    std::uint64_t atomics = 0;
    std::uint64_t gpu_direct_bytes = 0;  // of the puts and gets that a device moved to or from GPU memory
    std::uint64_t credit_stalls = 0;
    std::uint64_t peers = 0;
    std::uint64_t connections = 0;
    std::uint64_t connections_closed = 0;
    std::uint64_t recoveries = 0;
    std::uint64_t faults = 0;
    std::array<PortCounters, kMaxPorts> by_port{};
    SizeHistogram puts{};
    SizeHistogram gets{};
    SizeHistogram messages_sent{};  // with a frag's header

    [[nodiscard]] std::uint64_t total(std::uint64_t PortCounters::*member) const {
        std::uint64_t sum = 0;
        for (const PortCounters& port : by_port) sum += port.*member;
        return sum;
    }
};

}  // namespace btl_rdma
