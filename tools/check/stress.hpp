// --stress: the hosts pair off and drive the verbs directly, on their first rail.
#pragma once

#include "tools/check/flow.hpp"
#include "tools/check/local_node.hpp"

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

// Runs the stress test. All ranks must call this. Returns the exit status; that of rank 0 covers all pairs.
int run_stress(Launch& launch, LocalNode& node, StressOptions options, bool as_json);

}  // namespace btl_rdma::tools
