#pragma once

#include "tools/info/expectations.hpp"
#include "tools/info/findings.hpp"

namespace btl_rdma::tools {

// A finding for each way in which the ports fall short of what is expected.
std::vector<Finding> find_shortfalls(const std::vector<SurveyedPort>& ports, const Expectations& expected);

}  // namespace btl_rdma::tools
