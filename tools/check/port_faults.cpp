#include "tools/check/faults.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kCheckTheCable = "Check that port's cable, its transceivers and its switch port";

void examine_port(const PortRecord& port, PortIndex index, const UsualRates& rates,
                  std::vector<Fault>& faults) {
    if (port.flaps()) {
        faults.push_back({Health::kFlapping,
                          port.name + " went down " +
                              (port.outages == 1 ? "once" : count_of(port.outages, "time")) +
                              " during the check",
                          kCheckTheCable,
                          {index}});
    } else if (port.has_died()) {
        faults.push_back({Health::kBroken,
                          port.name + " went down during the check and stayed down",
                          kCheckTheCable,
                          {index}});
    }
    if (port.use != PortUse::kUsed) return;
    if (const std::string rises = describe_rises(port, CounterMeaning::kDamage); !rises.empty())
        faults.push_back({Health::kErrors, "on " + port.name + ", " + rises, kCheckTheCable, {index}});
    if (rates.is_below(port)) {
        faults.push_back({Health::kDegraded,
                          port.name + " runs at " + rate_text(port.megabits_per_second) +
                              " where other hosts have " + rate_text(rates.of(port)),
                          kCheckTheCable,
                          {index}});
    }
}

}  // namespace

std::string describe_unused(const HostRecord& host, const std::vector<PortIndex>& ports) {
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const PortIndex index : ports) by_reason[host.ports[index].reason].push_back(host.ports[index].name);
    std::vector<std::string> parts;
    parts.reserve(by_reason.size());
    for (const auto& [reason, names] : by_reason)
        parts.push_back(names.front().empty() ? reason : list_of(names) + ": " + reason);
    return list_of(parts);
}

std::string describe_rises(const PortRecord& port, CounterMeaning meaning) {
    std::vector<std::string> parts;
    for (const ErrorCounter& rise : port.rises) {
        if (rise.kind().meaning == meaning)
            parts.push_back(rise.kind().name + (" rose by " + std::to_string(rise.value)));
    }
    return list_of(parts);
}

std::vector<std::pair<std::uint64_t, End>> rank_losses(const Observations& seen) {
    std::vector<std::pair<std::uint64_t, End>> losses;
    for (std::uint32_t host = 0; host < seen.hosts.size(); ++host) {
        for (End end{host, 0}; end.port < seen.hosts[host].ports.size(); ++end.port) {
            std::uint64_t most = 0;
            for (const ErrorCounter& rise : seen.port(end).rises) {
                if (rise.kind().meaning == CounterMeaning::kLoss) most = std::max(most, rise.value);
            }
            if (most != 0 && seen.port(end).use == PortUse::kUsed) losses.emplace_back(most, end);
        }
    }
    std::ranges::stable_sort(losses, std::greater(), [](const auto& loss) { return loss.first; });
    return losses;
}

void find_port_faults(const Observations& seen, FaultsByHost& faults) {
    const UsualRates rates(seen.hosts);
    for (std::size_t index = 0; index < seen.hosts.size(); ++index) {
        const HostRecord& host = seen.hosts[index];
        std::vector<PortIndex> all;
        for (PortIndex port = 0; port < host.ports.size(); ++port) {
            examine_port(host.ports[port], port, rates, faults[index]);
            all.push_back(port);
        }
        if (!host.has_usable_port()) {
            faults[index].push_back({Health::kUnusable,
                                     "it has no usable port (" + describe_unused(host, all) + ")", kRunInfo,
                                     all});
        }
    }
}

// A lossy port is in every link that loses packets, and each of its partners in only one of them.
void find_lossy_port(const Observations& seen, FaultsByHost& faults) {
    const auto losses = rank_losses(seen);
    // Any fabric loses a packet now and then, and between two hosts either end may be the cause.
    constexpr std::uint64_t kFewestLosses = 50;
    if (seen.hosts.size() < 3 || losses.empty() || losses[0].first < kFewestLosses ||
        (losses.size() > 1 && losses[0].first < 3 * losses[1].first))
        return;
    const End end = losses.front().second;
    const PortRecord& port = seen.port(end);
    faults[end.host].push_back(
        {Health::kErrors,
         port.name + " lost far more packets than any other port (" +
             describe_rises(port, CounterMeaning::kLoss) + ")",
         "Check that port's cable, and the counters and flow control of its switch port",
         {end.port}});
}

}  // namespace btl_rdma::tools
