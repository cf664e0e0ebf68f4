#pragma once

#include "tools/info/findings.hpp"

namespace btl_rdma::tools {

// A warning for each PCIe link of a used port that runs below what both of its ends can do, or whose slot
// holds the adapter below its ports' rate.
std::vector<Finding> examine_pcie_links(const std::vector<SurveyedPort>& ports);

}  // namespace btl_rdma::tools
