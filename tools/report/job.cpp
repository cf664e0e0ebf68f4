#include "tools/report/job.hpp"

#include <algorithm>
#include <unordered_map>

namespace btl_rdma::report {
namespace {

// The ranks of a host notice one fault at slightly different times.
constexpr std::chrono::seconds kSameFault{1};

void add_flows(Job& job, const Run& run, const std::vector<std::string>& peer_hosts) {
    std::unordered_map<std::uint32_t, std::uint32_t> of_peer;
    for (const RankFile* file : run)
        for (const Exchange& exchange : file->exchanges) of_peer.try_emplace(exchange.host);
    ByName<std::uint32_t> indices;
    for (const auto& [name, host] : job.picture.hosts) indices.try_emplace(name);
    for (const auto& [peer, index] : of_peer) indices.try_emplace(peer_hosts[peer]);
    for (auto& [name, index] : indices) {
        index = job.hosts.size();
        job.hosts.push_back(name);
    }
    for (auto& [peer, index] : of_peer) index = indices.at(peer_hosts[peer]);

    std::vector<std::unordered_map<std::uint32_t, std::uint64_t>> rows(job.hosts.size());
    for (const RankFile* file : run) {
        const std::uint32_t own = indices.at(file->record.host);
        for (const auto& [host, bytes_out, bytes_in] : file->exchanges) {
            const std::uint32_t peer = of_peer.at(host);
            if (bytes_out != 0) add_to(rows[own][peer], bytes_out);
            if (bytes_in != 0) add_to(rows[peer][own], bytes_in);
        }
    }
    for (std::uint32_t from = 0; from < rows.size(); ++from)
        for (const auto& [to, bytes] : rows[from]) job.flows.push_back({from, to, bytes});
    std::ranges::sort(job.flows, {}, [](const Flow& flow) { return std::pair(flow.from, flow.to); });
}

// A port goes down once for each rank, but a rank can lose several connections to one host at once.
bool is_part_of(const Event& event, const Record& record, const Fault& fault) {
    if (event.peer.host.empty() && event.ranks.contains(record.rank)) return false;
    return fault.began <= std::max(event.ended, event.began + kSameFault);
}

void add_events(Job& job, const Run& run) {
    std::vector<std::pair<const Record*, const Fault*>> faults;
    for (const RankFile* file : run) {
        std::uint64_t total = 0;
        for (const FaultTotal& part : file->record.fault_totals) add_to(total, part.count);
        if (total > file->record.faults.size()) job.has_all_events = false;
        for (const Fault& fault : file->record.faults) faults.emplace_back(&file->record, &fault);
    }
    std::ranges::stable_sort(faults, {}, [](const auto& entry) { return entry.second->began; });
    std::map<std::tuple<HostPort, HostPort, Cause>, std::size_t> latest;
    for (const auto& [record, fault] : faults) {
        const HostPort own{record->host, fault->port};
        const HostPort peer{fault->peer_host, fault->peer_port};
        const auto [entry, is_first] = latest.try_emplace({own, peer, fault->cause});
        if (is_first || !is_part_of(job.events[entry->second], *record, *fault)) {
            entry->second = job.events.size();
            job.events.push_back(
                {own, peer, fault->cause, fault->began, fault->began, false, fault->detail, {}});
        }
        Event& event = job.events[entry->second];
        const Time ended =
            fault->length ? fault->began + *fault->length : record->ended.value_or(fault->began);
        if (ended >= event.ended) {
            event.ended = ended;
            event.is_open = !fault->length;
        }
        event.ranks.insert(record->rank);
    }
}

}  // namespace

Job job_of(const Run& run, const std::vector<std::string>& peer_hosts) {
    Job job;
    for (const RankFile* file : run) job.picture.add(file->record);
    job.findings = findings_of(job.picture);
    add_flows(job, run, peer_hosts);
    add_events(job, run);
    return job;
}

std::string end_text(const HostPort& end) {
    return end.port.empty() ? name_text(end.host) : name_text(end.port) + " on " + name_text(end.host);
}

std::string event_text(const Event& event) {
    std::string text(kCauseNames.at(static_cast<std::size_t>(event.cause)));
    if (!event.peer.host.empty()) text += " (peer " + end_text(event.peer) + ")";
    const std::string length = length_text(event.ended - event.began);
    return text + (event.is_open ? ", not over after " : ", for ") + length;
}

}  // namespace btl_rdma::report
