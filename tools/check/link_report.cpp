#include "tools/check/link_report.hpp"

#include <algorithm>
#include <cstdio>

#include "btl_rdma/base/json.hpp"

namespace btl_rdma::tools {
namespace {

constexpr std::size_t kMostHostsInAMatrix = 32;

class LinkReport {
  public:
    LinkReport(const std::vector<Member>& members, std::vector<LinkResult> results)
        : members_(members), results_(std::move(results)) {
        std::ranges::stable_sort(results_, {},
                                 [](const LinkResult& one) { return std::pair(one.from, one.to); });
    }

    // A link is slow if it has under half the median bandwidth of the links of its fabric, or over four times
    // their median latency.
    void pick_out_slow_links(double least_megabytes_per_second) {
        std::map<PortKind, std::vector<LinkResult*>> by_kind;
        for (LinkResult& result : results_) {
            if (!result.is_broken()) by_kind[local_port(result).kind].push_back(&result);
        }
        for (auto& [kind, links] : by_kind) {
            std::ranges::sort(links, {}, &LinkResult::megabytes_per_second);
            const double least =
                std::max(links[links.size() / 2]->megabytes_per_second / 2, least_megabytes_per_second);
            std::ranges::sort(links, {}, &LinkResult::microseconds);
            const double most_microseconds = 4 * links[(links.size() - 1) / 2]->microseconds;
            for (LinkResult* link : links)
                link->is_slow = link->megabytes_per_second < least || link->microseconds > most_microseconds;
        }
    }

    [[nodiscard]] long broken() const { return std::ranges::count_if(results_, &LinkResult::is_broken); }
    [[nodiscard]] long slow() const { return std::ranges::count_if(results_, &LinkResult::is_slow); }

    void print_text() const {
        std::map<std::string, Cells> matrices;
        for (const LinkResult& result : results_) {
            if (!result.route) continue;
            const std::string title =
                local_port(result).name() + " (" + to_string(local_port(result).kind) + ")";
            matrices[title][{result.from, result.to}] =
                result.is_broken() ? "BROKEN"
                                   : figures(result, "%.1f / %.0f") + (result.is_slow ? " SLOW" : "");
        }
        for (const auto& [title, cells] : matrices) {
            if (members_.size() <= kMostHostsInAMatrix) print_matrix(title, cells);
        }
        for (const Member& member : members_) {
            for (const std::string& line : member.unused)
                std::printf("unused: %s %s\n", member.host.c_str(), line.c_str());
        }
        for (const LinkResult& result : results_) {
            const std::string speed = figures(result, "%.1f us, %.1f MB/s");
            if (result.is_broken()) {
                std::printf("BROKEN: %s: %s\n", ends(result).c_str(), result.failure.data());
            } else if (result.is_slow || members_.size() > kMostHostsInAMatrix) {
                std::printf("%s: %s: %s\n", result.is_slow ? "SLOW" : "good", ends(result).c_str(),
                            speed.c_str());
            }
        }
        std::printf("%zu links checked: %ld broken, %ld slow\n", results_.size(), broken(), slow());
    }

    void print_json() const {
        Json hosts = Json::array(), links = Json::array(), json = Json::object();
        for (const Member& member : members_) {
            Json unused = Json::array();
            for (const std::string& line : member.unused) unused.add(line);
            hosts.add(Json::object().set("host", member.host).set("unused", unused));
        }
        for (const LinkResult& result : results_) {
            Json link = Json::object();
            link.set("from", members_[result.from].host).set("to", members_[result.to].host);
            link.set("state", result.is_broken() ? "broken" : result.is_slow ? "slow" : "good");
            if (result.route)
                link.set("from_port", local_port(result).name()).set("to_port", remote_port(result).name());
            if (result.is_broken()) {
                link.set("reason", result.failure.data());
            } else {
                link.set("microseconds", result.microseconds)
                    .set("megabytes_per_second", result.megabytes_per_second);
            }
            links.add(link);
        }
        std::puts(json.set("hosts", hosts)
                      .set("links", links)
                      .set("broken", broken())
                      .set("slow", slow())
                      .text()
                      .c_str());
    }

  private:
    using Cells = std::map<std::pair<std::size_t, std::size_t>, std::string>;

    [[nodiscard]] const PortDescription& local_port(const LinkResult& result) const {
        return members_[result.from].modex->ports.at(result.route.value_or(Route{}).local_port);
    }
    [[nodiscard]] const PortDescription& remote_port(const LinkResult& result) const {
        return members_[result.to].modex->ports.at(result.route.value_or(Route{}).remote_port);
    }
    [[nodiscard]] std::string ends(const LinkResult& result) const {
        const std::string &from = members_[result.from].host, &to = members_[result.to].host;
        if (!result.route) return from + " to " + to;
        return from + " " + local_port(result).name() + " to " + to + " " + remote_port(result).name();
    }
    static std::string figures(const LinkResult& result, const char* format) {
        std::array<char, 64> text{};
        std::snprintf(text.data(), text.size(), format, result.microseconds, result.megabytes_per_second);
        return text.data();
    }

    void print_matrix(const std::string& title, const Cells& cells) const {
        int width = 0;
        for (const Member& member : members_) width = std::max(width, static_cast<int>(member.host.size()));
        const int first_width = width;
        for (const auto& [place, cell] : cells) width = std::max(width, static_cast<int>(cell.size()));
        std::printf("%s: round trip in us / bandwidth in MB/s\n%*s", title.c_str(), first_width, "");
        for (std::size_t to = 1; to < members_.size(); ++to)
            std::printf("  %*s", width, members_[to].host.c_str());
        for (std::size_t from = 0; from + 1 < members_.size(); ++from) {
            std::printf("\n%-*s", first_width, members_[from].host.c_str());
            for (std::size_t to = 1; to < members_.size(); ++to) {
                const auto cell = cells.find({from, to});
                std::printf("  %*s", width,
                            cell != cells.end() ? cell->second.c_str()
                            : to > from         ? "-"
                                                : "");
            }
        }
        std::printf("\n\n");
    }

    const std::vector<Member>& members_;
    std::vector<LinkResult> results_;
};

}  // namespace

bool report_links(const std::vector<Member>& members, std::vector<LinkResult> results,
                  double least_megabytes_per_second, bool as_json) {
    LinkReport report(members, std::move(results));
    report.pick_out_slow_links(least_megabytes_per_second);
    as_json ? report.print_json() : report.print_text();
    return report.broken() + report.slow() == 0;
}

}  // namespace btl_rdma::tools
