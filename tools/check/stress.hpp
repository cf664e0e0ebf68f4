// --stress: the hosts pair off and drive the verbs directly, on their first rail.
#pragma once

#include "tools/check/flow.hpp"
#include "tools/check/station.hpp"

namespace btl_rdma::tools {

struct StressOptions {
    FlowPlan plan{{Operation::kWrite}};
    std::uint32_t threads = 1;
    std::uint32_t queue_pairs = 1;  // of each thread
    bool has_global_route = false;
    bool both_sides = false;
};

// Throws Error with what is allowed.
std::vector<Operation> parse_operations(const std::string& list);
// Throws Error for what no device can do.
void validate(const StressOptions& options);

// Collective. Returns the exit status; that of rank 0 covers all pairs.
int run_stress(Launch& launch, Station& station, StressOptions options, bool as_json);

}  // namespace btl_rdma::tools
