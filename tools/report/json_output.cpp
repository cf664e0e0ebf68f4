#include <nlohmann/json.hpp>

#include "tools/report/output.hpp"

namespace btl_rdma::report {
namespace {

using Tree = nlohmann::ordered_json;

// It rises only when a key is removed or changes its meaning.
constexpr int kOutputVersion = 1;

Tree text_or_null(const std::string& text) { return text.empty() ? Tree() : Tree(text); }
double seconds(std::chrono::milliseconds length) { return std::chrono::duration<double>(length).count(); }
Tree seconds(const std::optional<Time>& time) {
    return time ? Tree(seconds(time->time_since_epoch())) : Tree();
}

template <class Range, class Convert>
Tree list_of(const Range& range, Convert convert) {
    Tree list = Tree::array();
    for (const auto& item : range) list.push_back(convert(item));
    return list;
}

// Not by way of a key's lookup, which takes time in proportion to the keys of an ordered object.
template <class Map>
Tree object_of(const Map& map) {
    return Tree::object_t(map.begin(), map.end());
}

Tree finding_of(const Finding& finding) {
    return {{"severity", kSeverityNames.at(static_cast<std::size_t>(finding.severity))},
            {"kind", finding.kind},
            {"text", finding.text},
            {"advice", text_or_null(finding.advice)},
            {"hosts", finding.hosts},
            {"ports", list_of(finding.ports, [](const HostPort& end) {
                 return Tree{{"host", end.host}, {"port", end.port}};
             })}};
}

Tree rail_of(const ByName<HostRail>::value_type& entry) {
    const auto& [port, rail] = entry;
    return {{"port", port},
            {"fabric", rail.fabric},
            {"megabits_per_second", rail.megabits_per_second != 0 ? Tree(rail.megabits_per_second) : Tree()},
            {"down_at_start", rail.was_down_at_start},
            {"bytes", rail.bytes}};
}

Tree host_of(const ByName<Host>::value_type& entry) {
    const auto& [name, host] = entry;
    return {{"host", name},
            {"ranks", host.ranks},
            {"bytes", host.bytes()},
            {"rails", list_of(host.rails, rail_of)}};
}

Tree event_of(const Event& event) {
    return {{"began", seconds(event.began)},
            {"seconds", event.is_open ? Tree() : Tree(seconds(event.ended - event.began))},
            {"host", event.own.host},
            {"port", event.own.port},
            {"peer_host", text_or_null(event.peer.host)},
            {"peer_port", text_or_null(event.peer.port)},
            {"cause", kCauseNames.at(static_cast<std::size_t>(event.cause))},
            {"detail", event.detail},
            {"ranks", event.ranks}};
}

Tree tree_of(const Job& job) {
    const Picture& picture = job.picture;
    Tree tree;
    tree["job"] = picture.job;
    tree["scheduler_job"] = text_or_null(picture.scheduler_job);
    tree["job_size"] = picture.job_size != 0 ? Tree(picture.job_size) : Tree();
    tree["ranks"] = picture.ranks.size();
    tree["missing_ranks"] = list_of(picture.missing_ranks(), [](RankRange range) {
        return Tree{{"first", range.first}, {"last", range.last}};
    });
    tree["started"] = seconds(picture.started);
    tree["ended"] = seconds(picture.ended);
    tree["versions"] = picture.versions;
    tree["pmls"] = picture.pmls;
    for (const auto& [outcome, group] : picture.outcomes)
        tree["outcomes"][std::string(kOutcomeNames.at(static_cast<std::size_t>(outcome)))] =
            group.ranks.size();
    tree["findings"] = list_of(job.findings, finding_of);
    tree["bytes"] = picture.bytes();
    tree["counters"] = object_of(picture.counters);
    tree["connections"] = object_of(picture.connections_by_connector);
    tree["rails"] = list_of(picture.bytes_by_rail(), [](const auto& rail) {
        return Tree{{"port", rail.first}, {"bytes", rail.second}};
    });
    tree["hosts"] = list_of(picture.hosts, host_of);
    tree["sizes"] = list_of(picture.sizes, [](const auto& entry) {
        return Tree{{"up_to", entry.first},
                    {"messages", entry.second.messages},
                    {"transfers", entry.second.transfers}};
    });
    tree["faults"] = list_of(job.events, event_of);
    tree["all_faults_listed"] = job.has_all_events;
    tree["traffic"] = list_of(job.flows, [&](const Flow& flow) {
        return Tree{{"from", job.hosts[flow.from]}, {"to", job.hosts[flow.to]}, {"bytes", flow.bytes}};
    });
    return tree;
}

}  // namespace

std::string as_json(const std::vector<Job>& jobs, const std::vector<SkippedFile>& skipped) {
    Tree tree;
    tree["format"] = kOutputVersion;
    tree["jobs"] = list_of(jobs, tree_of);
    tree["skipped"] = list_of(skipped, [](const SkippedFile& file) {
        return Tree{{"path", file.path}, {"reason", file.reason}};
    });
    // In ASCII, so that no control character reaches a terminal. A path need not be UTF-8.
    return tree.dump(-1, ' ', true, Tree::error_handler_t::replace);
}

}  // namespace btl_rdma::report
