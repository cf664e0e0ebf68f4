// All that the report shows of one run of a job.
#pragma once

#include "btl_rdma/report/findings.hpp"
#include "tools/report/runs.hpp"

namespace btl_rdma::report {

// The bytes that went from one host to another. The hosts are indices of `Job::hosts`.
struct Flow {
    std::uint32_t from = 0;
    std::uint32_t to = 0;
    std::uint64_t bytes = 0;
};

// A fault as one or more ranks of a host saw it.
struct Event {
    HostPort own;
    HostPort peer;  // empty for a fault of the port itself
    Cause cause = Cause::kOther;
    Time began;
    Time ended;
    bool is_open = false;  // it had not ended by `ended`, which is the end of the rank's record
    std::string detail;
    Ranks ranks;
};

struct Job {
    Picture picture;
    std::vector<Finding> findings;
    std::vector<std::string> hosts;  // in natural order, with those that only their peers know of
    std::vector<Flow> flows;         // by `from` and then `to`; none is empty
    std::vector<Event> events;       // by time
    bool has_all_events = true;      // a rank lists only so many of its faults
};

Job job_of(const Run& run, const std::vector<std::string>& peer_hosts);

// "mlx5_0:1 on n3"
std::string end_text(const HostPort& end);
// "no answer (peer mlx5_0:1 on n3), for 8 s"
std::string event_text(const Event& event);

}  // namespace btl_rdma::report
