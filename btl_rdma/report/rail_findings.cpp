// Compares each host's rails with those of the other hosts.
#include <algorithm>

#include "btl_rdma/report/findings.hpp"

namespace btl_rdma::report {
namespace {

// The largest value that at least a quarter of the hosts reach. One better host then casts no doubt on the
// rest, and a fault is still found when most hosts have it.
template <class Value>
Value usual(std::vector<Value> values) {
    std::ranges::sort(values, std::greater());
    return values.empty() ? Value{} : values[(values.size() - 1) / 4];
}

Finding about_ports(Severity severity, std::string_view kind, const std::set<HostPort>& ports,
                    const std::string& text, const std::string& advice) {
    Finding finding{severity, kind, capitalized(ports_text(ports)) + text, advice, {}, ports};
    for (const HostPort& port : ports) finding.hosts.insert(port.host);
    return finding;
}

// A port that is down on every host has most likely no cable, as is common for the second port of an adapter.
void add_down_at_start(const Picture& picture, std::vector<Finding>& findings) {
    ByName<std::set<HostPort>> down;
    ByName<std::size_t> up;
    for (const auto& [name, host] : picture.hosts) {
        for (const auto& [port, rail] : host.rails) {
            if (rail.was_down_at_start) {
                down[port].insert({name, port});
            } else {
                ++up[port];
            }
        }
    }
    const bool is_any_used = !up.empty();
    for (const auto& [port, ports] : down) {
        // A port that is up on one host alone, among many, reaches nobody there either.
        const bool is_spare =
            is_any_used && (up[port] == 0 ? ports.size() > 1 : up[port] == 1 && ports.size() > 3);
        findings.push_back(
            about_ports(is_spare ? Severity::kAdvice : Severity::kWarning, "down-at-start", ports,
                        " was down when the job started.",
                        is_spare ? "If it is meant to have no cable, leave it out with btl_rdma_if_exclude."
                                 : "Run btl-rdma-info there, and check the cable."));
    }
}

// Hosts may give their ports different names, so it is the number of rails that is compared.
void add_missing_rails(const Picture& picture, std::vector<Finding>& findings) {
    std::vector<std::size_t> counts;
    for (const auto& [name, host] : picture.hosts) {
        if (host.ranks_by_rails.empty()) continue;
        counts.push_back(0);
        for (const auto& [ports, ranks] : host.ranks_by_rails)
            counts.back() = std::max(counts.back(), ports.size());
    }
    const std::size_t expected = usual(counts);
    std::map<std::set<std::string>, RankGroup> lacking;
    std::map<std::set<std::string>, std::size_t> complete;
    for (const auto& [name, host] : picture.hosts) {
        for (const auto& [ports, ranks] : host.ranks_by_rails) {
            if (ports.size() == expected) ++complete[ports];
            if (ports.size() >= expected) continue;
            lacking[ports].hosts.insert(name);
            lacking[ports].ranks.insert(ranks.begin(), ranks.end());
        }
    }
    for (const auto& [ports, group] : lacking) {
        const auto& model =
            std::ranges::max_element(complete, {}, [](const auto& entry) { return entry.second; })->first;
        Finding finding{Severity::kWarning, "missing-rail",
                        capitalized(group_text(group)) + " had " + count_text(ports.size(), "rail") +
                            " where others had " + number_text(expected),
                        "Run btl-rdma-info there.", group.hosts};
        if (std::ranges::includes(model, ports)) {
            Names absent;
            std::ranges::set_difference(model, ports, std::inserter(absent, absent.end()));
            finding.text += ", and lacked " + names_text(absent);
            const auto& unused = picture.hosts.at(*group.hosts.begin()).unused_ports;
            if (const auto reason = unused.find(*absent.begin()); reason != unused.end())
                finding.text += " (" + reason_text(reason->second) + ")";
            for (const std::string& host : group.hosts)
                for (const std::string& port : absent) finding.ports.insert({host, port});
        }
        finding.text += ".";
        findings.push_back(std::move(finding));
    }
}

void add_slow_rails(const Picture& picture, std::vector<Finding>& findings) {
    std::map<std::pair<std::string, std::string>, std::map<std::uint32_t, std::set<HostPort>>> alike;
    for (const auto& [name, host] : picture.hosts)
        for (const auto& [port, rail] : host.rails)
            if (rail.megabits_per_second != 0 && !rail.was_down_at_start)
                alike[{port, rail.fabric}][rail.megabits_per_second].insert({name, port});
    for (const auto& [kind, by_rate] : alike) {
        std::vector<std::uint32_t> rates;
        for (const auto& [rate, ports] : by_rate) rates.insert(rates.end(), ports.size(), rate);
        const std::uint32_t expected = usual(rates);
        for (const auto& [rate, ports] : by_rate) {
            if (rate >= expected) break;
            findings.push_back(about_ports(
                Severity::kWarning, "slow-rail", ports,
                " ran at " + rate_text(rate) + ", while other hosts have " + rate_text(expected) + ".",
                "Check the cable, and the speed that is set on the switch."));
        }
    }
}

// Large transfers are shared among rails that are about as fast as the best. But a rank prefers the adapter
// that is nearest to it, so a host with fewer ranks than rails may rightly leave one idle.
void add_idle_rails(const Picture& picture, std::vector<Finding>& findings) {
    constexpr std::uint64_t kEnoughToJudge = 1 << 30;
    std::set<std::string> explained;  // names of ports; a rail is also idle at the peers of a bad port
    for (const Finding& finding : findings)
        for (const HostPort& port : finding.ports) explained.insert(port.port);
    ByName<std::set<HostPort>> idle;
    for (const auto& [name, host] : picture.hosts) {
        if (host.rails.empty() || host.ranks < host.rails.size()) continue;
        const HostRail& busiest = std::ranges::max_element(host.rails, {}, [](const auto& entry) {
                                      return entry.second.rdma_bytes;
                                  })->second;
        if (busiest.rdma_bytes < kEnoughToJudge) continue;
        for (const auto& [port, rail] : host.rails) {
            const bool is_equal = rail.fabric == busiest.fabric && rail.megabits_per_second != 0 &&
                                  rail.megabits_per_second >= busiest.megabits_per_second / 2;
            if (is_equal && rail.bytes < busiest.bytes / 100 && !explained.contains(port))
                idle[port].insert({name, port});
        }
    }
    for (const auto& [port, ports] : idle) {
        findings.push_back(about_ports(
            Severity::kAdvice, "idle-rail", ports,
            " was up but carried almost nothing, while another rail was busy.",
            "Check with btl-rdma-check that it reaches the other hosts, and that ranks are bound near it."));
    }
}

}  // namespace

void add_rail_findings(const Picture& picture, std::vector<Finding>& findings) {
    add_down_at_start(picture, findings);
    add_missing_rails(picture, findings);
    add_slow_rails(picture, findings);
    add_idle_rails(picture, findings);
}

}  // namespace btl_rdma::report
