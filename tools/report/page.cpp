#include <algorithm>

#include "btl_rdma/report/summary.hpp"
#include "tools/common/page/document.hpp"
#include "tools/common/page/heat_map.hpp"
#include "tools/common/page/time_line.hpp"
#include "tools/report/output.hpp"

namespace btl_rdma::report {
namespace {

namespace page = tools::page;
using page::Html;
using page::Tone;

// These bound the size of the page. The JSON has everything.
constexpr std::size_t kMostJobs = 10;
constexpr std::size_t kMostRows = 1000;
constexpr std::size_t kMostBars = 16;
constexpr std::size_t kFindingsShown = 10;
constexpr std::size_t kBusiestPairs = 10;

std::string size_text(std::uint64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

Tone tone_of(Severity severity) {
    return std::array{Tone::kBad, Tone::kWarning, Tone::kNote}.at(static_cast<std::size_t>(severity));
}

std::string label_of(Severity severity) {
    return std::string(kSeverityLabels.at(static_cast<std::size_t>(severity)));
}

Html left_out(std::size_t all, std::size_t shown, std::string_view noun) {
    return all <= shown ? Html()
                        : page::note("Not shown: " + count_text(all - shown, noun) +
                                     ". The output of --json has them all.");
}

Html facts_of(const Picture& picture) {
    const std::string of_all =
        picture.job_size > picture.ranks.size() ? " of " + number_text(picture.job_size) : "";
    std::vector<page::Fact> facts{{"Ranks", number_text(picture.ranks.size()) + of_all},
                                  {"Hosts", number_text(picture.hosts.size())},
                                  {"Outcome", outcomes_text(picture)},
                                  {"Traffic", size_text(picture.bytes())}};
    const auto add = [&](const char* label, const Names& names) {
        if (!names.empty()) facts.push_back({label, names_text(names)});
    };
    add("Fabric", fabrics_of(picture));
    add("PML", picture.pmls);
    add("Connector", connectors_of(picture));
    if (picture.started) facts.push_back({"Started (UTC)", page::date_and_time(*picture.started)});
    if (picture.started && picture.ended && picture.ended >= picture.started)
        facts.push_back({"Ran for", length_text(*picture.ended - *picture.started)});
    return page::facts(facts);
}

Html findings_section(const Job& job) {
    std::vector<page::Finding> first;
    std::vector<page::Finding> rest;
    for (const Finding& finding : job.findings) {
        if (rest.size() == kMostRows) break;
        (first.size() < kFindingsShown ? first : rest)
            .push_back({tone_of(finding.severity), label_of(finding.severity), finding.text, finding.advice});
    }
    if (first.empty()) first.push_back({Tone::kGood, "Healthy", "No problems were found.", ""});
    Html content = page::findings(first);
    if (!rest.empty())
        content += page::folded("Show " + number_text(rest.size()) + " more", page::findings(rest));
    return page::section("Findings",
                         content + left_out(job.findings.size(), kFindingsShown + kMostRows, "finding"));
}

Html busiest_pairs(const Job& job) {
    std::vector<Flow> flows(std::min(kBusiestPairs, job.flows.size()));
    std::ranges::partial_sort_copy(job.flows, flows, [](const Flow& left, const Flow& right) {
        return std::tie(right.bytes, left.from, left.to) < std::tie(left.bytes, right.from, right.to);
    });
    std::vector<page::Row> rows;
    rows.reserve(flows.size());
    for (const auto& [from, to, bytes] : flows)
        rows.push_back({name_text(job.hosts[from]), name_text(job.hosts[to]), size_text(bytes)});
    return page::table({{"Busiest pairs: from"}, {"To"}, {"Bytes", true}}, rows);
}

Html traffic_section(const Job& job) {
    const std::string heading = "Who sent how much to whom";
    if (job.flows.empty()) {
        return page::section(heading, page::note(job.picture.bytes() == 0
                                                     ? "The plugin carried no traffic."
                                                     : "These reports do not list their traffic by peer."));
    }
    page::HeatMap map(job.hosts, {bytes_text});
    for (const auto& [from, to, bytes] : job.flows) map.add(from, to, static_cast<double>(bytes));
    return page::section(
        heading,
        page::note(
            "Data counts in the direction in which it moved, whether by message, RDMA write or RDMA read. "
            "Traffic through shared memory is not counted.") +
            map.html() + (job.hosts.size() > kBusiestPairs ? busiest_pairs(job) : Html()));
}

Html rails_section(const Picture& picture) {
    const std::uint64_t all = picture.bytes();
    if (all == 0) return {};
    std::vector<page::Bar> bars;
    for (const auto& [port, bytes] : picture.bytes_by_rail())
        bars.push_back({name_text(port), static_cast<double>(bytes),
                        share_text(bytes, all) + " (" + size_text(bytes) + ")"});
    const Html rest = left_out(bars.size(), kMostBars, "rail");
    if (bars.size() > kMostBars) {
        std::ranges::stable_sort(bars, std::greater(), &page::Bar::value);
        bars.resize(kMostBars);
    }
    return page::section("The rails' shares", page::bars(bars) + rest);
}

// Classes that are empty get a row too, so that the bars show the shape of the distribution.
Html size_bars(const Picture& picture, std::uint64_t SizeClass::*member, const std::string& caption) {
    std::map<std::uint64_t, std::uint64_t> counts;
    std::uint64_t all = 0;
    for (const auto& [up_to, size] : picture.sizes) {
        if (size.*member != 0) counts[up_to] = size.*member;
        add_to(all, size.*member);
    }
    if (counts.empty()) return {};
    for (std::uint64_t size = counts.rbegin()->first; size > counts.begin()->first; size /= 2)
        counts.try_emplace(size);
    std::vector<page::Bar> bars;
    bars.reserve(counts.size());
    for (const auto& [up_to, count] : counts)
        bars.push_back({"up to " + size_text(up_to), static_cast<double>(count),
                        count == 0 ? "" : number_text(count) + " (" + share_text(count, all) + ")"});
    return page::paragraph(caption) + page::bars(bars);
}

Html sizes_section(const Picture& picture) {
    if (picture.sizes.empty()) return {};
    return page::section(
        "Message sizes",
        size_bars(picture, &SizeClass::messages, "Messages, with Open MPI's headers and control messages:") +
            size_bars(picture, &SizeClass::transfers, "RDMA transfers:"));
}

std::string rails_text(const Host& host) {
    std::string text;
    for (const auto& [port, rail] : host.rails) {
        text += (text.empty() ? "" : ", ") + name_text(port) + " " + share_text(rail.bytes, host.bytes());
        if (rail.was_down_at_start) {
            text += " (down at the start)";
        } else if (rail.megabits_per_second != 0) {
            text += " (" + rate_text(rail.megabits_per_second) + ")";
        }
    }
    return text;
}

// The hosts that a finding names come first.
Html hosts_section(const Job& job) {
    std::map<std::string, const Finding*> worst;
    for (const Finding& finding : job.findings)
        for (const std::string& host : finding.hosts) worst.try_emplace(host, &finding);
    std::vector<std::pair<const Finding*, const ByName<Host>::value_type*>> order;
    for (const auto& entry : job.picture.hosts) order.emplace_back(worst[entry.first], &entry);
    std::ranges::stable_sort(order, {}, [&](const auto& entry) {
        return entry.first == nullptr ? std::ssize(job.findings) : entry.first - job.findings.data();
    });
    order.resize(std::min(order.size(), kMostRows));
    std::vector<page::Row> rows;
    for (const auto& [finding, entry] : order) {
        const auto& [name, host] = *entry;
        rows.push_back({name_text(name), number_text(host.ranks), size_text(host.bytes()), rails_text(host),
                        finding == nullptr
                            ? Html()
                            : page::badge(tone_of(finding->severity), std::string(finding->kind))});
    }
    return page::section(
        "Hosts",
        page::table({{"Host"}, {"Ranks", true}, {"Sent and read", true}, {"Rails"}, {"First finding"}}, rows,
                    12) +
            left_out(job.picture.hosts.size(), kMostRows, "host"));
}

Html counters_of(const Picture& picture) {
    std::vector<page::Row> rows;
    rows.reserve(picture.counters.size());
    for (const auto& [name, value] : picture.counters) rows.push_back({name_text(name), number_text(value)});
    return page::folded("Show the counters, added up over all ranks",
                        page::table({{"Counter"}, {"Sum", true}}, rows, kMostRows));
}

Html body_of(const Job& job) {
    return facts_of(job.picture) + findings_section(job) + faults_section(job) + traffic_section(job) +
           rails_section(job.picture) + sizes_section(job.picture) + hosts_section(job) +
           counters_of(job.picture);
}

Html several_jobs(const std::vector<Job>& jobs) {
    std::vector<page::Row> rows;
    Html details;
    for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
        const Picture& picture = job->picture;
        const std::string started = picture.started ? page::date_and_time(*picture.started) : "";
        const Finding* first = job->findings.empty() ? nullptr : &job->findings.front();
        rows.push_back({job_text(picture), started, number_text(picture.ranks.size()),
                        first == nullptr ? page::badge(Tone::kGood, "Healthy")
                                         : page::badge(tone_of(first->severity), label_of(first->severity)) +
                                               " " + first->text});
        if (rows.size() <= kMostJobs)
            details += page::folded("Show " + job_text(picture) + (started.empty() ? "" : " of " + started),
                                    body_of(*job));
    }
    if (jobs.size() > kMostJobs)
        details += page::note("Only the latest jobs are shown in full. Choose another with --job.");
    return page::table({{"Job"}, {"Started (UTC)"}, {"Ranks", true}, {"First finding"}}, rows) + details;
}

Html skipped_section(const std::vector<SkippedFile>& skipped) {
    if (skipped.empty()) return {};
    std::vector<page::Row> rows;
    for (const auto& [path, reason] : skipped)
        if (rows.size() < kMostRows) rows.push_back({path, reason});
    return page::section("Skipped files", page::table({{"File"}, {"Reason"}}, rows, 10) +
                                              left_out(skipped.size(), kMostRows, "file"));
}

}  // namespace

Html as_page(const std::vector<Job>& jobs, const std::vector<SkippedFile>& skipped) {
    const bool is_one = jobs.size() == 1;
    return page::document(
        "btl-rdma report of " + (is_one ? job_text(jobs[0].picture) : count_text(jobs.size(), "job")),
        (is_one ? body_of(jobs[0]) : several_jobs(jobs)) + skipped_section(skipped));
}

}  // namespace btl_rdma::report
