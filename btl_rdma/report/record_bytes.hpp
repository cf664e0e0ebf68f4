// A record as ranks pass it to each other, for the job's summary and the host's metrics. It is never stored.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// Leaves out `peers` and `faults`, which grow with the job.
std::vector<std::uint8_t> encode(const Record& record);
// Nothing if the bytes are not what `encode` of this release gives.
std::optional<Record> decode(std::span<const std::uint8_t> bytes);

}  // namespace btl_rdma::report
