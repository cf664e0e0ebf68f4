// What can be wrong with a host, and the searches for it.
#pragma once

#include "tools/check/blame.hpp"

namespace btl_rdma::tools {

// Worst first.
enum class Health : std::uint8_t {
    kUnusable,
    kCorrupt,
    kBroken,
    kFlapping,
    kSlow,
    kErrors,
    kDegraded,
    kUnchecked,
    kOk
};

struct Fault {
    Health health;
    std::string text;  // a clause that is about the host
    const char* remedy;
    std::vector<PortIndex> ports{};
    bool is_shared = false;  // the cause may as well lie with a partner
    std::size_t links = 0;
};

constexpr const char* kRunInfo = "Run btl-rdma-info on that host, which gives a remedy for each port";

using FaultsByHost = std::vector<std::vector<Fault>>;

// What each host has seen of its own ports: none is usable, or one went down, has errors or is below its
// rate.
void find_port_faults(const Observations& seen, FaultsByHost& faults);
// The port that has lost far more packets than any other, if there is one.
void find_lossy_port(const Observations& seen, FaultsByHost& faults);
void find_missing_rails(const Observations& seen, FaultsByHost& faults);
void find_link_faults(const Observations& seen, const std::vector<Grade>& grades,
                      const std::vector<Blame>& blames, FaultsByHost& faults);

// "mlx5_1:1 and mlx5_2:1: the port is down"
std::string describe_unused(const HostRecord& host, const std::vector<PortIndex>& ports);
// "symbol_error rose by 7 and port_rcv_errors rose by 2"; empty if no counter with that meaning has risen.
std::string describe_rises(const PortRecord& port, CounterMeaning meaning);
// The ports whose counters of lost packets have risen, with the largest rise of each, largest first.
std::vector<std::pair<std::uint64_t, End>> rank_losses(const Observations& seen);

}  // namespace btl_rdma::tools
