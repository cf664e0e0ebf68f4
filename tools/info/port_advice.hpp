// From the cause for which a port is not used to the finding that btl-rdma-info reports.
#pragma once

#include <optional>

#include "tools/info/survey.hpp"

namespace btl_rdma::tools {

struct PortAdvice {
    const char* id;  // the finding's
    const char* remedy;
    // A connector could not listen. If /dev/infiniband/rdma_cm is missing or closed, that is the better
    // finding.
    bool suspects_cm_node = false;
};

// Returns nothing for a port that is used, or that the user has left out. It reads no message's text.
std::optional<PortAdvice> advise_on(const SurveyedPort& port);

}  // namespace btl_rdma::tools
