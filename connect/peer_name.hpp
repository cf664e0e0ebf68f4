#pragma once

#include <compare>
#include <cstdint>

namespace btl_rdma {

// A process, by its job and its rank in that job.
struct PeerName {
    std::uint32_t job = 0;
    std::uint32_t rank = 0;

    // A process that connects to itself needs a name for each end. The second end has the loopback name,
    // which is the process's name with this bit set in the rank.
    static constexpr std::uint32_t kLoopbackBit = 1U << 31;
    [[nodiscard]] PeerName loopback_name() const { return {job, rank ^ kLoopbackBit}; }
    [[nodiscard]] bool is_loopback() const { return (rank & kLoopbackBit) != 0; }

    [[nodiscard]] std::uint64_t packed() const { return std::uint64_t{job} << 32 | rank; }
    auto operator<=>(const PeerName&) const = default;
};

}  // namespace btl_rdma
