#pragma once

#include "tools/check/links.hpp"

namespace btl_rdma::tools {

// Picks out the slow links and prints all. True if none is broken or slow.
bool report_links(const std::vector<Member>& members, std::vector<LinkResult> results,
                  double least_megabytes_per_second, bool as_json);

}  // namespace btl_rdma::tools
