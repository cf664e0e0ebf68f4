#include "tools/check/judgement.hpp"

#include <set>

#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

constexpr std::size_t kMostNames = 8;

bool fails(Health health, const Standards& standards) {
    if (health == Health::kErrors) return standards.is_strict || standards.is_long_run;
    if (health == Health::kDegraded) return standards.is_strict;
    return health < Health::kErrors;
}

auto gravity_of(const Fault& fault) { return std::pair(fault.health, fault.is_shared); }

// Gives each host at least one entry, and puts its worst first.
FaultsByHost find_faults(const Observations& seen, const Judgement& judgement, const Standards& standards) {
    FaultsByHost faults(seen.hosts.size());
    find_port_faults(seen, faults);
    find_link_faults(seen, judgement.grades, judgement.blames, faults);
    // Any fault makes its healthy partners lose packets too.
    const auto is_whole = [](const std::vector<Fault>& own) {
        return std::ranges::all_of(own, [](const Fault& fault) { return fault.health > Health::kErrors; });
    };
    if (standards.is_long_run && std::ranges::all_of(faults, is_whole)) find_lossy_port(seen, faults);
    find_missing_rails(seen, faults);

    std::vector<std::size_t> worked(seen.hosts.size()), good(seen.hosts.size());
    for (std::size_t index = 0; index < seen.links.size(); ++index) {
        for (const End end : seen.links[index].ends()) {
            worked[end.host] += seen.links[index].successes != 0 ? 1 : 0;
            good[end.host] += judgement.grades[index].state == LinkState::kGood ? 1 : 0;
        }
    }
    for (std::size_t host = 0; host < faults.size(); ++host) {
        std::ranges::stable_sort(faults[host], {}, gravity_of);
        if (!faults[host].empty()) continue;
        if (worked[host] == 0) {
            faults[host].push_back({Health::kUnchecked,
                                    "it had no working partner, so its links were not measured",
                                    "Run the check again with hosts that work"});
        } else {
            faults[host].push_back(
                {Health::kOk, "it has " + count_of(good[host], "good link") + " and no fault of its own",
                 ""});
        }
    }
    return faults;
}

Verdict verdict_of(const Observations& seen, std::uint32_t host, const std::vector<Fault>& faults,
                   const Standards& standards) {
    const Fault& worst = faults.front();
    Verdict verdict{host, worst.health, fails(worst.health, standards), "", worst.remedy, {}};
    std::set<std::string> ports;
    for (const Fault& fault : faults) {
        verdict.reason += (verdict.reason.empty() ? "" : "; ") + fault.text;
        for (const PortIndex port : fault.ports) ports.insert(seen.port({host, port}).name);
    }
    verdict.reason += '.';
    ports.erase("");
    verdict.ports.assign(ports.begin(), ports.end());
    return verdict;
}

std::vector<Verdict> worst_first(const Observations& seen, const FaultsByHost& faults,
                                 const Standards& standards) {
    std::vector<Verdict> verdicts;
    verdicts.reserve(faults.size());
    for (std::uint32_t host = 0; host < faults.size(); ++host)
        verdicts.push_back(verdict_of(seen, host, faults[host], standards));
    std::ranges::stable_sort(verdicts, {}, [&](const Verdict& verdict) {
        const Fault& worst = faults[verdict.host].front();
        return std::pair(gravity_of(worst), SIZE_MAX - worst.links);
    });
    // On a single host, two ranks take part.
    if (verdicts.size() == 2 && seen.hosts[0].name == seen.hosts[1].name) verdicts.pop_back();
    return verdicts;
}

std::vector<std::string> list_unused(const Observations& seen, const FaultsByHost& faults) {
    std::map<std::string, std::vector<std::string>> hosts_by_line;
    for (std::size_t host = 0; host < seen.hosts.size(); ++host) {
        const std::vector<PortRecord>& ports = seen.hosts[host].ports;
        for (std::size_t port = 0; port < ports.size(); ++port) {
            const auto tells_of_it = [port](const Fault& fault) {
                return std::ranges::count(fault.ports, port) != 0;
            };
            if (ports[port].use != PortUse::kUsed && std::ranges::none_of(faults[host], tells_of_it))
                hosts_by_line[ports[port].unused_line()].push_back(seen.hosts[host].name);
        }
    }
    std::vector<std::string> lines;
    for (const auto& [line, hosts] : hosts_by_line) {
        const bool is_everywhere = hosts.size() == seen.hosts.size();
        lines.push_back(hosts.size() == 1
                            ? hosts.front() + " " + line
                            : line + " (on " + (is_everywhere ? "every host" : list_of(hosts, kMostNames)) +
                                  ")");
    }
    return lines;
}

std::vector<std::string> list_notes(const Observations& seen, const FaultsByHost& faults) {
    std::vector<std::string> notes, blind;
    const auto is_quiet = [](const std::vector<Fault>& own) { return own.front().health > Health::kErrors; };
    if (const auto losses = rank_losses(seen); !losses.empty() && std::ranges::all_of(faults, is_quiet)) {
        const End end = losses.front().second;
        notes.push_back(count_of(losses.size(), "port") + " lost or resent packets, most of all " +
                        seen.hosts[end.host].name + " " + seen.port(end).name + ", where " +
                        describe_rises(seen.port(end), CounterMeaning::kLoss) + ".");
    }
    for (const HostRecord& host : seen.hosts) {
        for (const PortRecord& port : host.ports) {
            if (port.use != PortUse::kUsed) continue;
            for (const ErrorCounter& counter : port.saturated)
                blind.push_back(counter.kind().name + (" of " + host.name + " " + port.name));
        }
    }
    if (!blind.empty()) {
        notes.push_back(
            "A counter that has stopped at its limit shows no new errors until perfquery -R resets it: " +
            list_of(blind, 3) + ".");
    }
    return notes;
}

}  // namespace

const char* to_string(Health health) {
    constexpr std::array kNames{"unusable", "corrupt",  "broken",    "flapping", "slow",
                                "errors",   "degraded", "unchecked", "ok"};
    return kNames.at(static_cast<std::size_t>(health));
}

std::vector<VerdictGroup> Judgement::groups(const Observations& seen) const {
    std::vector<VerdictGroup> groups;
    std::map<std::string, std::size_t> by_reason;
    for (const Verdict& verdict : verdicts) {
        if (verdict.health == Health::kOk) continue;
        const auto [found, is_new] = by_reason.try_emplace(verdict.reason, groups.size());
        if (is_new) groups.push_back({&verdict, {}});
        groups[found->second].hosts.push_back(seen.hosts[verdict.host].name);
    }
    return groups;
}

Judgement judge(const Observations& seen, const Standards& standards) {
    Judgement judgement;
    judgement.grades = grade_links(seen, standards.least_megabytes_per_second);
    judgement.blames = place_blame(seen, judgement.grades);
    const FaultsByHost faults = find_faults(seen, judgement, standards);
    judgement.verdicts = worst_first(seen, faults, standards);
    judgement.unused = list_unused(seen, faults);
    judgement.notes = list_notes(seen, faults);
    return judgement;
}

}  // namespace btl_rdma::tools
