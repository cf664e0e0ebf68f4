#include <set>

#include "tools/check/reports.hpp"
#include "tools/common/page/document.hpp"
#include "tools/common/page/heat_map.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

using page::Html;
using page::Tone;

constexpr std::size_t kMostFindings = 20;
constexpr std::size_t kMostNames = 8;
constexpr std::size_t kMostLinks = 1000;
constexpr std::size_t kSlowestPorts = 6;

Tone tone_of(const Verdict& verdict) {
    return verdict.fails ? Tone::kBad : verdict.health == Health::kOk ? Tone::kGood : Tone::kWarning;
}

Html totals(const Observations& seen, const Judgement& judgement) {
    return page::facts({{"Result", judgement.passes() ? "passed" : "failed"},
                        {"Hosts that are ok", std::to_string(judgement.good_hosts()) + " of " +
                                                  std::to_string(judgement.verdicts.size())},
                        {"Good links", std::to_string(judgement.links(LinkState::kGood))},
                        {"Slow links", std::to_string(judgement.links(LinkState::kSlow))},
                        {"Broken links", std::to_string(judgement.links(LinkState::kBroken))},
                        {"Tested for", std::to_string(seen.length.count()) + " s"}});
}

Html findings(const Observations& seen, const Judgement& judgement) {
    std::vector<page::Finding> list;
    for (const auto& [verdict, hosts] : judgement.groups(seen)) {
        list.push_back({tone_of(*verdict), to_string(verdict->health),
                        list_of(hosts, kMostNames) + ": " + verdict->reason, verdict->remedy + "."});
    }
    if (list.empty()) list.push_back({Tone::kGood, "ok", "No host and no link has a fault.", ""});
    for (const std::string& line : judgement.unused) list.push_back({Tone::kNote, "unused", line + ".", ""});
    for (const std::string& line : judgement.notes) list.push_back({Tone::kNote, "note", line, ""});
    if (list.size() <= kMostFindings) return page::findings(list);
    const auto cut = list.begin() + kMostFindings;
    return page::findings({list.begin(), cut}) +
           page::folded(count_of(list.size() - kMostFindings, "more finding"),
                        page::findings({cut, list.end()}));
}

Html hosts(const Observations& seen, const Judgement& judgement) {
    std::vector<page::Row> rows;
    for (const Verdict& verdict : judgement.verdicts) {
        const HostRecord& host = seen.hosts[verdict.host];
        rows.push_back({host.name, page::badge(tone_of(verdict), to_string(verdict.health)),
                        std::to_string(std::ranges::count(host.ports, PortUse::kUsed, &PortRecord::use)),
                        verdict.reason});
    }
    return page::table({{"Host"}, {"Verdict"}, {"Usable ports", true}, {"Reason"}}, rows, 10);
}

std::string bandwidth_text(double value) { return fixed(value, 0) + " MB/s"; }

Html slowest_ports(const Observations& seen, const std::vector<const Link*>& links) {
    std::map<End, std::vector<float>> bandwidths;
    for (const Link* link : links) {
        if (link->successes == 0) continue;
        for (const End end : link->ends()) bandwidths[end].push_back(link->speed().megabytes_per_second);
    }
    if (bandwidths.size() <= kSlowestPorts) return {};
    std::vector<page::Bar> bars;
    for (const auto& [end, values] : bandwidths) {
        const double value = median_of(values);
        bars.push_back({seen.hosts[end.host].name + " " + seen.port(end).name, value, bandwidth_text(value)});
    }
    std::ranges::stable_sort(bars, {}, &page::Bar::value);
    page::Bar middle = bars[bars.size() / 2];
    middle.label = "The median of " + count_of(bars.size(), "port");
    bars.resize(kSlowestPorts);
    bars.push_back(middle);
    return page::note("These are the slowest ports, each by the median of its links.") + page::bars(bars);
}

Html map_of_pairs(const Observations& seen, const std::vector<const Link*>& links) {
    std::vector<std::string> names;
    names.reserve(seen.hosts.size());
    for (const HostRecord& host : seen.hosts) names.push_back(host.name);
    page::HeatMap map(names, {bandwidth_text, page::HeatMap::Merge::kLeast, "broken"});
    std::set<std::pair<std::uint32_t, std::uint32_t>> pairs;
    for (const Link* link : links) {
        const std::pair pair(link->from.host, link->to.host);
        pairs.insert(pair);
        for (const auto& [row, column] : {pair, {pair.second, pair.first}}) {
            if (link->successes != 0) map.add(row, column, link->speed().megabytes_per_second);
            if (link->failures != 0) map.mark(row, column);
        }
    }
    const Html html =
        page::note(
            "A cell shows the slowest rail between two hosts, in its slower direction. A host at fault "
            "shows along its row and its column.") +
        map.html();
    const bool is_mostly_empty = 4 * pairs.size() < names.size() * (names.size() - 1);
    return is_mostly_empty
               ? page::folded("Show the map of the " + count_of(pairs.size(), "pair") + " of hosts that met",
                              html)
               : html;
}

// One section for each rate, so that a management port does not hide the rails beside it.
Html bandwidths(const Observations& seen) {
    const UsualRates rates(seen.hosts);
    std::map<std::uint32_t, std::vector<const Link*>, std::greater<>> by_rate;
    for (const Link& link : seen.links) {
        if (link.has_route()) by_rate[rates.of(seen, link)].push_back(&link);
    }
    Html html;
    for (const auto& [rate, links] : by_rate)
        html += page::section("Bandwidth of the ports of " + rate_text(rate),
                              slowest_ports(seen, links) + map_of_pairs(seen, links));
    return html;
}

Html rails(const Observations& seen, const Judgement& judgement) {
    std::vector<page::Row> rows;
    for (const auto& [title, links] : links_by_rail(seen)) {
        std::map<LinkState, std::size_t> counts;
        std::vector<float> latencies, bandwidths;
        for (const std::size_t index : links) {
            ++counts[judgement.grades[index].state];
            if (seen.links[index].successes == 0) continue;
            latencies.push_back(seen.links[index].speed().microseconds);
            bandwidths.push_back(seen.links[index].speed().megabytes_per_second);
        }
        rows.push_back({title, std::to_string(counts[LinkState::kGood]),
                        std::to_string(counts[LinkState::kSlow]), std::to_string(counts[LinkState::kBroken]),
                        latencies.empty() ? "" : fixed(median_of(latencies), 1) + " us",
                        bandwidths.empty() ? "" : bandwidth_text(median_of(bandwidths))});
    }
    return page::table({{"Port"},
                        {"Good links", true},
                        {"Slow", true},
                        {"Broken", true},
                        {"Median round trip", true},
                        {"Median bandwidth", true}},
                       rows);
}

Html bad_links(const Observations& seen, const Judgement& judgement) {
    std::vector<page::Row> rows;
    std::size_t left_out = 0;
    for (const LinkState state : {LinkState::kBroken, LinkState::kSlow}) {
        for (std::size_t index = 0; index < seen.links.size(); ++index) {
            if (judgement.grades[index].state != state) continue;
            if (rows.size() == kMostLinks) {
                ++left_out;
                continue;
            }
            const Link& link = seen.links[index];
            std::vector<std::string> blamed;
            if (judgement.blames[index].from) blamed.push_back(seen.hosts[link.from.host].name);
            if (judgement.blames[index].to) blamed.push_back(seen.hosts[link.to.host].name);
            rows.push_back({seen.name_of(link), page::badge(Tone::kBad, to_string(state)),
                            blamed.empty() ? "unknown" : list_of(blamed), describe_link(link)});
        }
    }
    if (rows.empty()) return {};
    Html html = page::table({{"Link"}, {"State"}, {"Host at fault"}, {"What was seen"}}, rows, 10);
    if (left_out != 0) html += page::note("The output of --json has " + std::to_string(left_out) + " more.");
    return page::section("Bad links", html);
}

}  // namespace

Html page_report(const Observations& seen, const Judgement& judgement) {
    return page::document("RDMA links of " + count_of(judgement.verdicts.size(), "host"),
                          totals(seen, judgement) + page::section("Findings", findings(seen, judgement)) +
                              page::section("Hosts, worst first", hosts(seen, judgement)) + bandwidths(seen) +
                              page::section("Rails", rails(seen, judgement)) + bad_links(seen, judgement));
}

}  // namespace btl_rdma::tools
