#pragma once

#include <string>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// What a rank prints for btl_rdma_report.
std::string to_text(const Record& record);

}  // namespace btl_rdma::report
