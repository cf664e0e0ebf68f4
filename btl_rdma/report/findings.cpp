#include "btl_rdma/report/findings.hpp"

#include <algorithm>

namespace btl_rdma::report {
namespace {

std::string because(const std::string& reason) {
    return reason.empty() ? "." : ": " + reason_text(reason) + ".";
}

const RankGroup* group_with(const Picture& picture, Outcome outcome) {
    const auto found = picture.outcomes.find(outcome);
    return found == picture.outcomes.end() ? nullptr : &found->second;
}

void add_endings(const Picture& picture, std::vector<Finding>& findings) {
    const RankGroup* failed = group_with(picture, Outcome::kFailed);
    if (const auto& first = picture.first_failure; failed != nullptr && first) {
        const std::string which =
            failed->ranks.size() == 1 ? "" : ". Rank " + std::to_string(first->rank) + " said";
        findings.push_back({Severity::kFault, "failed",
                            "The plugin ended the job at " + group_text(*failed) +
                                (first->reason.empty() ? "" : which) + because(first->reason),
                            "", failed->hosts});
    }
    if (const RankGroup* group = group_with(picture, Outcome::kExited)) {
        findings.push_back({Severity::kWarning, "exited",
                            capitalized(group_text(*group)) + " ended without MPI_Finalize.",
                            "Look for the cause in the program's own output.", group->hosts});
    }
    if (const auto missing = picture.missing_ranks(); !missing.empty()) {
        findings.push_back(
            {Severity::kWarning, "missing-ranks", "There is no report from " + ranks_text(missing) + ".",
             "A rank leaves none if it aborts, crashes, is killed or does not load the plugin, or if "
             "its report does not arrive."});
    }
    if (const RankGroup* group = group_with(picture, Outcome::kRunning)) {
        findings.push_back(
            {Severity::kWarning, "unfinished", "There is no final report from " + group_text(*group) + ".",
             "Unless the job is still running, look for a crash or a SIGKILL there.", group->hosts});
    }
    // The launcher ends all ranks when one fails, so this is news only if nothing else explains it.
    if (const RankGroup* group = group_with(picture, Outcome::kTerminated);
        group != nullptr && failed == nullptr && !picture.outcomes.contains(Outcome::kExited) &&
        picture.missing_ranks().empty()) {
        findings.push_back(
            {Severity::kWarning, "terminated", "The launcher ended " + group_text(*group) + ".",
             "The job was cancelled, ran out of time or was aborted by one of its ranks.", group->hosts});
    }
}

void add_not_used(const Picture& picture, std::vector<Finding>& findings) {
    const RankGroup* group = group_with(picture, Outcome::kNotUsed);
    if (group == nullptr) return;
    // A job on one host needs no network.
    const bool is_one_host = picture.hosts.size() == 1 && picture.missing_ranks().empty();
    const Severity severity = is_one_host ? Severity::kAdvice : Severity::kWarning;
    const std::string advice = "Run btl-rdma-info there. With btl_rdma_required=1, such a job ends at once.";
    for (const auto& [reason, ranks] : picture.not_used) {
        findings.push_back({severity, "not-used",
                            capitalized(group_text(ranks)) + " did not use the plugin" + because(reason),
                            advice, ranks.hosts});
    }
}

// Where a few hosts are cut off, they cannot reach the rest either, so the hosts that most others missed are
// named.
void add_fallbacks(const Picture& picture, std::vector<Finding>& findings) {
    if (picture.fell_back.ranks.empty()) return;
    std::size_t most = 0;
    for (const auto& [host, callers] : picture.unreachable_hosts) most = std::max(most, callers.size());
    Names hosts;
    for (const auto& [host, callers] : picture.unreachable_hosts)
        if (callers.size() > most / 2) hosts.insert(host);
    const std::string which =
        hosts.size() < picture.unreachable_hosts.size() ? ", above all those on " : " on ";
    findings.push_back({Severity::kWarning, "fell-back",
                        capitalized(group_text(picture.fell_back)) +
                            " fell back to another transport, such as TCP, because RDMA did not reach peers" +
                            (hosts.empty() ? "" : which + hosts_text(hosts)) + ".",
                        "Compare the output of btl-rdma-info on these hosts.", hosts});
}

void add_no_traffic(const Picture& picture, std::vector<Finding>& findings) {
    const RankGroup* finished = group_with(picture, Outcome::kFinished);
    if (finished == nullptr || finished->hosts.size() < 2 || !picture.fell_back.ranks.empty()) return;
    if (picture.bytes() != 0 || picture.counter("messages_sent") != 0 || picture.pmls.contains("rdma"))
        return;
    findings.push_back(
        {Severity::kAdvice, "no-traffic", "The plugin carried nothing between the job's hosts.",
         "If the program does send messages, another transport took them. Pass --mca pml rdma."});
}

Finding finding_of(Symptom symptom, const SymptomSum& sum) {
    const std::string who = capitalized(group_text(sum.group));
    const std::string share = share_text(sum.part, sum.whole);
    const auto advise = [&](std::string_view kind, const std::string& text, const char* advice) {
        return Finding{Severity::kAdvice, kind, who + text, advice, sum.group.hosts};
    };
    switch (symptom) {
        case Symptom::kCreditStalls:
            return advise(
                "credit-stalls",
                " waited for credits " + times_text(sum.part) + " while sending " +
                    count_text(sum.whole, "message") + ".",
                "The receivers do not keep up. Look for ranks that share a core or seldom call MPI.");
        case Symptom::kCacheMisses:
            return advise("cache-misses",
                          " missed the registration cache " + times_text(sum.part) + ", which is " + share +
                              " of the lookups.",
                          "Reuse message buffers, and check that ulimit -l is unlimited in the job.");
        case Symptom::kStagedGpuBytes:
            return advise("gpu-staged",
                          " staged " + bytes_text(static_cast<double>(sum.part)) +
                              " through host memory, which is " + share + " of the GPU traffic.",
                          "Run btl-rdma-info there to see whether the adapters can reach the GPUs directly.");
        case Symptom::kConnectionsClosed:
            break;
    }
    return advise("connections-closed",
                  " closed " + count_text(sum.part, "connection") + " with only " +
                      count_text(sum.whole, "peer") + ", and so kept connecting again.",
                  "Raise btl_rdma_max_connections if it is set, or run fewer ranks on each adapter.");
}

}  // namespace

std::string ports_text(const std::set<HostPort>& ports) {
    Names names;
    Names hosts;
    for (const auto& [host, port] : ports) {
        if (!port.empty()) names.insert(port);
        hosts.insert(host);
    }
    if (names.empty()) return "a port on " + hosts_text(hosts);
    if (names.size() == 1) return "port " + names_text(names) + " on " + hosts_text(hosts);
    if (ports.size() == names.size() * hosts.size())
        return "ports " + names_text(names) + " on " + hosts_text(hosts);
    std::vector<std::string> items;
    items.reserve(ports.size());
    for (const auto& [host, port] : ports) items.push_back(name_text(port) + " on " + name_text(host));
    return "ports " + list_text(items);
}

std::string group_text(const RankGroup& group) {
    return ranks_text(ranges_of(group.ranks)) + " on " + hosts_text(group.hosts);
}

std::string capitalized(std::string text) {
    if (!text.empty() && text[0] >= 'a' && text[0] <= 'z') text[0] = static_cast<char>(text[0] - 'a' + 'A');
    return text;
}

std::vector<Finding> findings_of(const Picture& picture) {
    std::vector<Finding> findings;
    add_fault_findings(picture, findings);
    add_endings(picture, findings);
    add_not_used(picture, findings);
    add_fallbacks(picture, findings);
    add_rail_findings(picture, findings);
    add_no_traffic(picture, findings);
    for (const auto& [symptom, sum] : picture.symptoms) findings.push_back(finding_of(symptom, sum));
    std::ranges::stable_sort(findings, {}, &Finding::severity);
    return findings;
}

}  // namespace btl_rdma::report
