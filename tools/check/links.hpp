// The default check: the hosts meet in rounds, and measure each rail between them.
#pragma once

#include "tools/check/local_node.hpp"

namespace btl_rdma::tools {

struct LinkPlan {
    bool has_all_pairs = false;
    std::chrono::seconds duration{};  // the rounds are repeated for so long
    double least_megabytes_per_second = 0;
};

// All ranks must call this, and only rank 0 gets the observations.
Observations observe_links(Launch& launch, LocalNode& node, const LinkPlan& plan);

}  // namespace btl_rdma::tools
