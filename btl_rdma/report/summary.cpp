#include "btl_rdma/report/summary.hpp"

#include <algorithm>

namespace btl_rdma::report {
namespace {

std::string heading(const Picture& picture) {
    std::string text = "summary of " + job_text(picture) + ": ";
    if (picture.job_size > picture.ranks.size()) {
        text += number_text(picture.ranks.size()) + " of " + count_text(picture.job_size, "rank");
    } else {
        text += count_text(picture.ranks.size(), "rank");
    }
    text += " on " + count_text(picture.hosts.size(), "host");
    if (picture.started && picture.ended && picture.ended >= picture.started)
        text += ", " + length_text(*picture.ended - *picture.started);
    return picture.ranks.empty() ? text : text + "; " + outcomes_text(picture);
}

std::string traffic_line(const Picture& picture) {
    const std::string pml = picture.pmls.empty() ? "" : "; PML " + names_text(picture.pmls);
    if (picture.bytes() == 0) {
        const bool is_one_host = picture.hosts.size() == 1 && picture.missing_ranks().empty();
        return "Traffic: none through the plugin" +
               std::string(is_one_host ? ", since all ranks share a host" : "") + pml;
    }
    std::uint64_t transfers = picture.counter("puts");
    add_to(transfers, picture.counter("gets"));
    std::string text = "Traffic: " + bytes_text(static_cast<double>(picture.bytes())) + " over " +
                       names_text(fabrics_of(picture)) + ", in " +
                       count_text(picture.counter("messages_sent"), "message") + " and " +
                       count_text(transfers, "RDMA transfer") + pml;
    const Names connectors = connectors_of(picture);
    return connectors.empty() ? text : text + "; connector " + names_text(connectors);
}

std::string rails_line(const Picture& picture) {
    const ByName<std::uint64_t> by_rail = picture.bytes_by_rail();
    std::vector<std::pair<std::string, std::uint64_t>> rails(by_rail.begin(), by_rail.end());
    // Each host may give its ports different names, and then only the busiest are shown.
    constexpr std::size_t kMostRails = 8;
    if (rails.size() > kMostRails)
        std::ranges::stable_sort(rails, std::greater(), [](const auto& rail) { return rail.second; });
    const std::uint64_t all = picture.bytes();
    std::string text = "Rails: ";
    for (std::size_t i = 0; i < std::min(rails.size(), kMostRails); ++i)
        text += (i == 0 ? "" : ", ") + name_text(rails[i].first) + " " + share_text(rails[i].second, all);
    return rails.size() > kMostRails ? text + " and " + number_text(rails.size() - kMostRails) + " more"
                                     : text;
}

// Many findings of one kind must not crowd out the others, so each kind gets one line before any gets a
// second.
std::vector<bool> choose(const std::vector<Finding>& findings, std::size_t most) {
    std::map<std::string_view, std::size_t> seen;
    std::vector<std::pair<std::size_t, std::size_t>> order;
    order.reserve(findings.size());
    for (std::size_t i = 0; i < findings.size(); ++i) order.emplace_back(seen[findings[i].kind]++, i);
    std::ranges::sort(order);
    std::vector<bool> is_chosen(findings.size());
    for (std::size_t i = 0; i < std::min(most, order.size()); ++i) is_chosen[order[i].second] = true;
    return is_chosen;
}

}  // namespace

std::string job_text(const Picture& picture) {
    const std::string job = "job " + std::to_string(picture.job);
    return picture.scheduler_job.empty() ? job
                                         : job + " (scheduler job " + name_text(picture.scheduler_job) + ")";
}

std::string outcomes_text(const Picture& picture) {
    std::vector<std::string> parts;
    for (const auto& [outcome, group] : picture.outcomes) {
        const bool is_all = picture.outcomes.size() == 1 && picture.missing_ranks().empty();
        if (is_all && outcome == Outcome::kNotUsed) return "none used the plugin";
        std::string_view name = kOutcomeNames.at(static_cast<std::size_t>(outcome));
        if (outcome == Outcome::kNotUsed) name = "without the plugin";
        parts.push_back((is_all ? "all" : number_text(group.ranks.size())) + " " + std::string(name));
    }
    return list_text(parts);
}

Names connectors_of(const Picture& picture) {
    Names connectors;
    for (const auto& [connector, count] : picture.connections_by_connector) connectors.insert(connector);
    return connectors;
}

Names fabrics_of(const Picture& picture) {
    Names fabrics;
    for (const auto& [name, host] : picture.hosts)
        for (const auto& [port, rail] : host.rails)
            if (rail.bytes != 0) fabrics.insert(rail.fabric);
    return fabrics;
}

std::string summary_text(const Picture& picture, const std::vector<Finding>& findings,
                         std::size_t most_findings) {
    std::string text = heading(picture);
    const auto add_line = [&](const std::string& line) { text += "\n  " + line; };
    add_line(traffic_line(picture));
    if (picture.bytes() != 0) add_line(rails_line(picture));
    if (findings.empty()) add_line("No problems were found.");
    const std::vector<bool> is_chosen = choose(findings, most_findings);
    Names others;
    for (std::size_t i = 0; i < findings.size(); ++i) {
        const Finding& finding = findings[i];
        if (is_chosen[i]) {
            add_line(std::string(kSeverityLabels.at(static_cast<std::size_t>(finding.severity))) + ": " +
                     finding.text + (finding.advice.empty() ? "" : " " + finding.advice));
        } else {
            others.insert(finding.hosts.begin(), finding.hosts.end());
        }
    }
    if (findings.size() > most_findings) {
        add_line("Not shown: " + count_text(findings.size() - most_findings, "more finding") +
                 (others.empty() ? "" : ", about " + hosts_text(others)) +
                 ". See btl-rdma-report --verbose.");
    }
    return text;
}

std::string summary_text(const Picture& picture) {
    return summary_text(picture, findings_of(picture), kFindingsInSummary);
}

}  // namespace btl_rdma::report
