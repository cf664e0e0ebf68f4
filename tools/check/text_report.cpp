#include <iomanip>
#include <sstream>

#include "btl_rdma/parameters/text.hpp"
#include "tools/check/reports.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

constexpr std::size_t kMostLinksOfASmallRun = 16;
constexpr std::size_t kMostHostsInAMatrix = 32;
constexpr std::size_t kMostLines = 10;
constexpr std::size_t kMostNames = 8;

class TextReport {
  public:
    TextReport(const Observations& seen, const Judgement& judgement, Detail detail)
        : seen_(seen),
          judgement_(judgement),
          detail_(detail),
          is_small_(seen.links.size() <= kMostLinksOfASmallRun) {}

    std::string text() && {
        const bool has_matrix = is_small_ || detail_.has_matrix;
        if (has_matrix && seen_.hosts.size() <= kMostHostsInAMatrix) {
            for (const auto& [title, links] : links_by_rail(seen_)) write_matrix(title, links);
        }
        write_verdicts();
        write_some("unused: ", judgement_.unused, "such line");
        write_some("note: ", judgement_.notes, "note");
        write_links(detail_.has_matrix && seen_.hosts.size() > kMostHostsInAMatrix);
        write_totals();
        return std::move(out_).str();
    }

  private:
    [[nodiscard]] std::size_t most(std::size_t usually) const {
        return detail_.is_verbose ? SIZE_MAX : usually;
    }
    void write(const std::string& line) { out_ << printable(line) << '\n'; }

    void write_rest(std::size_t count, const std::string& noun) {
        write("... and " + count_of(count, "more " + noun) + "; --verbose shows all");
    }

    void write_some(const std::string& prefix, const std::vector<std::string>& lines,
                    const std::string& noun) {
        const std::size_t shown =
            std::min(lines.size(), most(is_small_ ? kMostLinksOfASmallRun : kMostLines));
        for (const std::string& line : std::span(lines).first(shown)) write(prefix + line);
        if (shown < lines.size()) write_rest(lines.size() - shown, noun);
    }

    void write_verdicts() {
        const std::vector<VerdictGroup> groups = judgement_.groups(seen_);
        std::size_t left_out = 0;
        for (std::size_t index = 0; index < groups.size(); ++index) {
            const auto& [verdict, hosts] = groups[index];
            if (index >= most(kMostLines)) {
                left_out += hosts.size();
                continue;
            }
            write(list_of(hosts, most(kMostNames)) + ": " + to_string(verdict->health) + ": " +
                  verdict->reason);
            if (index + 1 == std::min(groups.size(), most(kMostLines)) ||
                groups[index + 1].verdict->remedy != verdict->remedy)
                write("  remedy: " + verdict->remedy);
        }
        if (left_out != 0) write_rest(left_out, "host");
    }

    // The links of a host that is at fault are left to its verdict, since they would name healthy partners.
    void write_links(bool has_good_links) {
        std::vector<std::string> lines;
        for (const LinkState state : {LinkState::kBroken, LinkState::kSlow}) {
            for (std::size_t index = 0; index < seen_.links.size(); ++index) {
                if (judgement_.grades[index].state != state) continue;
                if (!judgement_.blames[index].is_placed() || is_small_ || detail_.is_verbose ||
                    has_good_links)
                    lines.push_back(line_of(index));
            }
        }
        if (!has_good_links) return write_some("", lines, "bad link");
        for (const std::string& line : lines) write(line);
        for (std::size_t index = 0; index < seen_.links.size(); ++index) {
            if (judgement_.grades[index].state == LinkState::kGood) write(line_of(index));
        }
    }

    [[nodiscard]] std::string line_of(std::size_t index) const {
        const LinkState state = judgement_.grades[index].state;
        const Link& link = seen_.links[index];
        const char* const word = state == LinkState::kBroken ? "BROKEN: "
                                 : state == LinkState::kSlow ? "SLOW: "
                                                             : "good: ";
        return word + seen_.name_of(link) + ": " + describe_link(link);
    }

    void write_totals() {
        const std::size_t hosts = judgement_.verdicts.size(), good = judgement_.good_hosts();
        const auto failed =
            static_cast<std::size_t>(std::ranges::count_if(judgement_.verdicts, &Verdict::fails));
        std::string line = count_of(hosts, "host") + " checked: " + std::to_string(good) + " ok, " +
                           std::to_string(failed) + " failed";
        if (good + failed < hosts) line += ", " + std::to_string(hosts - good - failed) + " with a warning";
        write(line);
        std::vector<float> latencies, bandwidths;
        for (std::size_t index = 0; index < seen_.links.size(); ++index) {
            if (judgement_.grades[index].state != LinkState::kGood) continue;
            latencies.push_back(seen_.links[index].speed().microseconds);
            bandwidths.push_back(seen_.links[index].speed().megabytes_per_second);
        }
        if (!is_small_ && !latencies.empty()) {
            write(count_of(latencies.size(), "good link") + ": the medians are " +
                  fixed(median_of(latencies), 1) + " us and " + fixed(median_of(bandwidths), 0) + " MB/s");
        }
        write(std::to_string(seen_.links.size()) +
              " links checked: " + std::to_string(judgement_.links(LinkState::kBroken)) + " broken, " +
              std::to_string(judgement_.links(LinkState::kSlow)) + " slow");
    }

    void write_matrix(const std::string& title, const std::vector<std::size_t>& links) {
        std::vector<std::string> names;
        names.reserve(seen_.hosts.size());
        for (const HostRecord& host : seen_.hosts) names.push_back(printable(host.name));
        const auto first_width = static_cast<int>(std::ranges::max(names, {}, &std::string::size).size());
        int width = first_width;
        std::map<std::pair<std::size_t, std::size_t>, std::string> cells;
        for (const std::size_t index : links) {
            const Link& link = seen_.links[index];
            const LinkState state = judgement_.grades[index].state;
            std::string& cell = cells[{link.from.host, link.to.host}];
            cell = fixed(link.speed().microseconds, 1) + " / " + fixed(link.speed().megabytes_per_second, 0);
            if (state == LinkState::kSlow) cell += " SLOW";
            if (state == LinkState::kBroken) cell = "BROKEN";
            width = std::max(width, static_cast<int>(cell.size()));
        }
        write(title + ": round trip in us / bandwidth in MB/s");
        out_ << std::setw(first_width) << "";
        for (std::size_t to = 1; to < names.size(); ++to) out_ << std::setw(width + 2) << names[to];
        for (std::size_t from = 0; from + 1 < names.size(); ++from) {
            out_ << '\n' << std::left << std::setw(first_width) << names[from] << std::right;
            for (std::size_t to = 1; to < names.size(); ++to)
                out_ << std::setw(width + 2)
                     << cells.try_emplace({from, to}, to > from ? "-" : "").first->second;
        }
        out_ << "\n\n";
    }

    const Observations& seen_;
    const Judgement& judgement_;
    Detail detail_;
    bool is_small_;
    std::ostringstream out_;
};

}  // namespace

std::string describe_link(const Link& link) {
    if (link.failures == 0)
        return fixed(link.speed().microseconds, 1) + " us, " + fixed(link.speed().megabytes_per_second, 1) +
               " MB/s";
    if (link.successes == 0) return link.failure;
    return link.failure + " (in " + std::to_string(link.failures) + " of " +
           count_of(link.failures + link.successes, "measurement") + ")";
}

std::map<std::string, std::vector<std::size_t>> links_by_rail(const Observations& seen) {
    std::map<std::string, std::vector<std::size_t>> rails;
    for (std::size_t index = 0; index < seen.links.size(); ++index) {
        if (!seen.links[index].has_route()) continue;
        const PortRecord& port = seen.port(seen.links[index].from);
        rails[port.name + " (" + to_string(port.kind) + ")"].push_back(index);
    }
    return rails;
}

std::string text_report(const Observations& seen, const Judgement& judgement, Detail detail) {
    return TextReport(seen, judgement, detail).text();
}

}  // namespace btl_rdma::tools
