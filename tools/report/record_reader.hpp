#pragma once

#include <string_view>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// Reads a report file of any format up to the current one. All names in the result are valid UTF-8. Throws
// Error with what is wrong, as a clause about the file: "it is empty".
Record parse_record(std::string_view text);

}  // namespace btl_rdma::report
