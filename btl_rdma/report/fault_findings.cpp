// A finding about a port names no peer, so that a search of the jobs' output for a host finds its own faults.
#include <algorithm>

#include "btl_rdma/report/findings.hpp"
#include "btl_rdma/report/suspects.hpp"

namespace btl_rdma::report {
namespace {

using Evidence = Suspect::Evidence;

std::string connections_text(const Suspect& suspect) {
    const std::string broken = count_text(suspect.broken.count, "connection");
    const bool has_peers = suspect.hosts().size() == 1 && !suspect.peers.empty();
    return has_peers ? broken + " with " + count_text(suspect.peers.size(), "other host") : broken;
}

bool is_whole_host(const Picture& picture, const Suspect& suspect) {
    const auto host = picture.hosts.find(suspect.ports.begin()->host);
    if (suspect.ports.size() < 2 || suspect.hosts().size() != 1 || host == picture.hosts.end()) return false;
    return std::ranges::all_of(host->second.rails, [&](const auto& rail) {
        return rail.second.was_down_at_start || suspect.ports.contains({host->first, rail.first});
    });
}

std::string what_to_check(const Picture& picture, const Suspect& suspect) {
    const std::size_t hosts = suspect.hosts().size();
    if (hosts == 2) return "Check the cable or the switch between them.";
    if (hosts > 2) return "Check the switch that these ports share, and its links to the rest of the fabric.";
    if (is_whole_host(picture, suspect))
        return "These are all the rails of that host, so check the host itself, its adapters and its kernel "
               "log.";
    return suspect.ports.size() == 1 ? "Check its cable, its transceiver and its port on the switch."
                                     : "Check their adapter, their cables and their ports on the switch.";
}

Finding own_event(const Picture& picture, const Suspect& suspect) {
    const std::string ports = ports_text(suspect.ports);
    const std::string broken =
        suspect.broken.count == 0 ? "." : ", and " + connections_text(suspect) + " broke.";
    if (suspect.has_device_failed) {
        return {Severity::kFault, "device-failed",
                "The adapter of " + ports + " failed or was reset" + broken,
                "Look for the driver's messages in the kernel log there."};
    }
    const bool is_one = suspect.ports.size() == 1;
    std::string text = capitalized(ports) + " went down ";
    if (suspect.hosts().size() > 1) text += "together, ";
    if (!is_one && suspect.downs.count > 1) text += "up to ";
    text += times_text(suspect.downs.count) + ", for " + (is_one ? "" : "up to ") +
            length_text(suspect.downs.length);
    if (suspect.downs.count > 1) text += " in all";
    return {Severity::kFault, "port-down", text + broken, what_to_check(picture, suspect)};
}

Finding finding_of(const Picture& picture, const Suspect& suspect) {
    const std::string ports = ports_text(suspect.ports);
    const std::string broken = connections_text(suspect) + " broke";
    switch (suspect.evidence) {
        case Evidence::kOwnEvent:
            return own_event(picture, suspect);
        case Evidence::kCommonEnd:
            return {Severity::kFault, "common-port",
                    capitalized(ports) + (suspect.ports.size() == 1 ? " is" : " are") +
                        " what the faults have in common: " + broken +
                        " there, though no rank saw a port go down.",
                    what_to_check(picture, suspect)};
        case Evidence::kSilence:
            return {
                Severity::kFault, "silent-host",
                capitalized(ports) + " stopped answering, and " + broken +
                    ". That host reported no fault, and not all ranks finished.",
                "A crash of a rank there, or of the host, would explain this. If there was none, check the "
                "cables."};
        case Evidence::kEitherEnd:
            return {Severity::kFault, "either-end",
                    broken + " at " + ports +
                        ". The reports cannot tell which end is at fault, or whether it is the path between "
                        "them.",
                    "Run btl-rdma-check on these hosts together with a third."};
        case Evidence::kScattered:
            break;
    }
    return {Severity::kFault, "scattered-faults",
            broken + " at " + ports + ", and no single port or host is common to them.",
            "Check the switches that these ports share, and on Ethernet that the network is lossless."};
}

void add_access_errors(const Picture& picture, std::vector<Finding>& findings) {
    std::uint64_t count = 0;
    Names hosts;
    for (const auto& [key, sum] : picture.link_faults) {
        if (std::get<Cause>(key) != Cause::kAccessError) continue;
        add_to(count, sum.count);
        hosts.insert(std::get<0>(key).host);
    }
    if (count == 0) return;
    findings.push_back({Severity::kFault, "access-error",
                        "Ranks on " + hosts_text(hosts) + " had " + count_text(count, "access error") +
                            ". This is a fault of the program, not of the fabric.",
                        "Look for a buffer or a window that is freed while a transfer still uses it.",
                        hosts});
}

// Files of format 1 count recoveries, and say no more about them.
void add_recoveries(const Picture& picture, std::vector<Finding>& findings) {
    if (picture.has_faults() || picture.counter("recoveries") == 0) return;
    std::uint64_t most = 0;
    for (const auto& [name, host] : picture.hosts) most = std::max(most, host.recoveries);
    Names hosts;
    for (const auto& [name, host] : picture.hosts)
        if (host.recoveries > most / 2) hosts.insert(name);
    findings.push_back({Severity::kFault, "recoveries",
                        "Ranks repaired a broken connection " + times_text(picture.counter("recoveries")) +
                            ", most often on " + hosts_text(hosts) +
                            ". The reports do not say at which port.",
                        "Run btl-rdma-check on the job's hosts.", hosts});
}

}  // namespace

void add_fault_findings(const Picture& picture, std::vector<Finding>& findings) {
    for (const Suspect& suspect : find_suspects(picture)) {
        Finding& finding = findings.emplace_back(finding_of(picture, suspect));
        finding.hosts = suspect.hosts();
        finding.ports = suspect.ports;
    }
    add_access_errors(picture, findings);
    add_recoveries(picture, findings);
}

}  // namespace btl_rdma::report
