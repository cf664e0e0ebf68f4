#include <algorithm>

#include "tools/common/page/document.hpp"
#include "tools/common/page/time_line.hpp"
#include "tools/report/output.hpp"

namespace btl_rdma::report {
namespace {

namespace page = tools::page;
using page::Html;

constexpr std::size_t kMostLanes = 24;
constexpr std::size_t kMostListed = 500;

// A broken connection is drawn at the end that the findings blame, so that healthy peers get no lane.
std::vector<page::Lane> lanes_of(const Job& job) {
    std::map<HostPort, std::size_t> blamed;  // with the place of its finding
    for (std::size_t i = 0; i < job.findings.size(); ++i) {
        if (job.findings[i].severity != Severity::kFault) break;
        for (const HostPort& port : job.findings[i].ports) blamed.try_emplace(port, i);
    }
    const auto place_of = [&](const HostPort& port) {
        const auto found = blamed.find(port);
        return std::pair(found == blamed.end() ? job.findings.size() : found->second, port);
    };
    std::map<std::tuple<std::size_t, HostPort, bool>, page::Lane> by_port;
    for (const Event& event : job.events) {
        const bool is_link = event.cause != Cause::kPortDown && event.cause != Cause::kDeviceFailed;
        auto [place, port] = place_of(event.own);
        if (is_link && blamed.contains(event.peer))
            std::tie(place, port) = std::min(place_of(event.own), place_of(event.peer));
        const bool is_elsewhere = is_link && place == job.findings.size();
        page::Lane& lane = by_port[{place, is_elsewhere ? HostPort() : port, is_link}];
        lane.label =
            is_elsewhere ? "other connections" : end_text(port) + (is_link ? ": connections" : ": down");
        lane.spans.push_back(
            {event.began, event.ended,
             page::date_and_time(event.began) + ", " + end_text(event.own) + ": " + event_text(event),
             event.is_open});
    }
    std::vector<page::Lane> lanes;
    for (auto& [key, lane] : by_port) {
        if (lanes.size() < kMostLanes) {
            lanes.push_back(std::move(lane));
        } else {
            lanes.back().label = "all other ports";
            std::ranges::move(lane.spans, std::back_inserter(lanes.back().spans));
        }
    }
    return lanes;
}

Html list_of(const Job& job) {
    std::vector<page::Row> rows;
    for (const Event& event : job.events) {
        if (rows.size() == kMostListed) break;
        rows.push_back({page::date_and_time(event.began), end_text(event.own),
                        ranks_text(ranges_of(event.ranks)), event_text(event), reason_text(event.detail)});
    }
    const std::string which =
        job.events.size() > rows.size()
            ? "the first " + count_text(rows.size(), "fault") + " of " + number_text(job.events.size())
            : "the list of faults";
    return page::folded(
        "Show " + which,
        page::table({{"Began (UTC)"}, {"Seen at"}, {"By"}, {"Fault"}, {"Detail"}}, rows, kMostListed));
}

}  // namespace

Html faults_section(const Job& job) {
    if (job.events.empty()) return {};
    const Time first = job.events.front().began;
    std::string hint =
        "A bar shows how long a port was down or its connections were broken. A pale bar had not ended.";
    if (!job.has_all_events)
        hint += " Ranks with many faults list only their first and latest, but the findings count them all.";
    return page::section("Time line of faults",
                         page::note(hint) +
                             page::time_line(lanes_of(job), job.picture.started.value_or(first),
                                             job.picture.ended.value_or(first)) +
                             list_of(job));
}

}  // namespace btl_rdma::report
