// From what was seen to a verdict for each host. This touches no device.
#pragma once

#include "tools/check/faults.hpp"

namespace btl_rdma::tools {

struct Standards {
    double least_megabytes_per_second = 0;
    bool is_strict = false;
    bool is_long_run = false;  // with --duration
};

const char* to_string(Health health);  // "unusable", ..., "ok"

struct Verdict {
    std::uint32_t host;
    Health health;
    bool fails;
    std::string reason;  // a sentence
    std::string remedy;
    std::vector<std::string> ports;  // those that the reason is about
};

// Hosts with the same verdict for the same reason.
struct VerdictGroup {
    const Verdict* verdict;
    std::vector<std::string> hosts;
};

struct Judgement {
    std::vector<Grade> grades;  // one for each link
    std::vector<Blame> blames;
    std::vector<Verdict> verdicts;    // worst first
    std::vector<std::string> unused;  // a line for each port that no verdict tells of, with its hosts
    std::vector<std::string> notes;   // about counters that blame no host

    [[nodiscard]] bool passes() const { return std::ranges::none_of(verdicts, &Verdict::fails); }
    [[nodiscard]] std::size_t links(LinkState state) const {
        return std::ranges::count(grades, state, &Grade::state);
    }
    [[nodiscard]] std::size_t good_hosts() const {
        return std::ranges::count(verdicts, Health::kOk, &Verdict::health);
    }
    // Without the hosts that are ok.
    [[nodiscard]] std::vector<VerdictGroup> groups(const Observations& seen) const;
};

Judgement judge(const Observations& seen, const Standards& standards);

}  // namespace btl_rdma::tools
