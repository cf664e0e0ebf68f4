// What is wrong with this host, and how to put it right.
#pragma once

#include <string>
#include <vector>

#include "tools/info/expectations.hpp"
#include "tools/info/survey.hpp"

namespace btl_rdma::tools {

struct Finding {
    bool is_error;  // jobs will not run over RDMA, or the host is not as expected; otherwise a warning
    std::string id;
    std::string problem;
    std::string remedy;
};

// All findings for this host, errors first.
std::vector<Finding> examine_host(const Survey& survey, const Site& site, const Expectations& expected);

}  // namespace btl_rdma::tools
