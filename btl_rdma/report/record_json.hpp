#pragma once

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// The contents of a report file, in the current format.
Json to_json(const Record& record);

}  // namespace btl_rdma::report
