#include <optional>
#include <set>

#include "tools/check/faults.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

constexpr std::size_t kFewHosts = 4;

// Tells rails from management ports, and from ports that reach nobody.
class RailCensus {
  public:
    explicit RailCensus(const Observations& seen) : seen_(seen), rails_(seen.hosts.size()) {
        const UsualRates rates(seen.hosts);
        const std::set<End> cut_off = find_cut_off_ports();
        std::vector<std::uint32_t> fastest_of_each;
        for (const HostRecord& host : seen.hosts) {
            if (host.has_usable_port()) fastest_of_each.push_back(rates.of(host.ports.front()));
        }
        const std::uint32_t fastest = fastest_of_each.empty() ? 0 : median_of(fastest_of_each);
        for (std::uint32_t host = 0; host < seen.hosts.size(); ++host) {
            for (End end{host, 0}; end.port < seen.hosts[host].ports.size(); ++end.port) {
                const PortRecord& port = seen.port(end);
                if (port.use != PortUse::kUsed || is_much_slower(rates.of(port), fastest) ||
                    cut_off.contains(end))
                    continue;
                rails_[host].insert(port.name);
                ++hosts_with_rail_[port.name];
            }
            counts_.push_back(rails_[host].size());
        }
        usual_count_ = median_of(counts_);
        // Among many hosts, a port that is up on only one is a spare that happens to have a cable.
        if (seen.hosts.size() > kFewHosts)
            std::erase_if(hosts_with_rail_, [](const auto& rail) { return rail.second == 1; });
    }

    [[nodiscard]] std::optional<Fault> examine(std::uint32_t index) const {
        const HostRecord& host = seen_.hosts[index];
        Fault fault{Health::kDegraded, "", kRunInfo};
        std::vector<std::string> causes;
        std::set<std::string> present;
        for (PortIndex at = 0; at < host.ports.size(); ++at) {
            const PortRecord& port = host.ports[at];
            present.insert(port.name);
            if (rails_[index].contains(port.name) || !hosts_with_rail_.contains(port.name)) continue;
            if (port.use == PortUse::kUsed) causes.push_back(port.name + " reaches no other host");
            if (port.use != PortUse::kUsed) fault.ports.push_back(at);
        }
        // A few hosts with more adapters than the rest are no fault of the rest. A port that is there and
        // does not work is one, on however many hosts.
        const bool has_idle_rail = !causes.empty() || !fault.ports.empty();
        const std::size_t wanted =
            counts_[index] >= usual_count_ && has_idle_rail ? std::ranges::max(counts_) : usual_count_;
        if (counts_[index] >= wanted) return std::nullopt;
        if (!fault.ports.empty()) causes.push_back(describe_unused(host, fault.ports));
        for (const auto& [name, hosts] : hosts_with_rail_) {
            if (!present.contains(name) && 2 * hosts >= seen_.hosts.size())
                causes.push_back(name + " is missing");
        }
        fault.text = "it has " + count_of(counts_[index], "rail") + " where other hosts have " +
                     std::to_string(wanted);
        if (!causes.empty()) fault.text += " (" + list_of(causes) + ")";
        return fault;
    }

  private:
    // Ports that are in no link, although a partner's port of the same name is in links with others.
    [[nodiscard]] std::set<End> find_cut_off_ports() const {
        std::set<std::pair<std::uint32_t, std::string>> linked;
        std::set<std::pair<std::uint32_t, std::uint32_t>> partners;
        for (const Link& link : seen_.links) {
            if (!link.has_route()) continue;
            for (const End end : link.ends()) linked.emplace(end.host, seen_.port(end).name);
            partners.insert({{link.from.host, link.to.host}, {link.to.host, link.from.host}});
        }
        std::set<End> cut_off;
        for (const auto& [host, partner] : partners) {
            for (End end{host, 0}; end.port < seen_.hosts[host].ports.size(); ++end.port) {
                const std::string& name = seen_.port(end).name;
                if (!linked.contains({host, name}) && linked.contains({partner, name})) cut_off.insert(end);
            }
        }
        return cut_off;
    }

    const Observations& seen_;
    std::vector<std::set<std::string>> rails_;  // of each host
    std::vector<std::size_t> counts_;           // of those
    std::size_t usual_count_ = 0;
    std::map<std::string, std::size_t> hosts_with_rail_;
};

}  // namespace

void find_missing_rails(const Observations& seen, FaultsByHost& faults) {
    const RailCensus census(seen);
    for (std::uint32_t index = 0; index < seen.hosts.size(); ++index) {
        if (!seen.hosts[index].has_usable_port()) continue;
        if (const std::optional<Fault> fault = census.examine(index)) faults[index].push_back(*fault);
    }
}

}  // namespace btl_rdma::tools
