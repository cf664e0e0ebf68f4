// Prometheus's text format.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// One of a record's counters.
struct Metric {
    std::string name;
    std::string help;
    bool is_gauge = false;
};

// The sums over a job's ranks on one host, of which there must be at least one. A label for each rank would
// give a large host ten thousand series for every job.
std::string metrics_text(std::span<const Record> ranks, std::span<const Metric> metrics);

}  // namespace btl_rdma::report
