// What the plugin did for this process: btl_rdma_report and btl_rdma_report_dir.
#pragma once

#include <string>

#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {

// Once the transport runs. The fabric must stay until `end_report`.
void begin_report(const Fabric& fabric);
// In place of the others, if the plugin steps aside.
void report_unused(const std::string& reason);
// Before a transport error ends the job.
void report_error(const std::string& error, const PluginCounters& snapshot) noexcept;
// After the transport has finished, and before it is destroyed.
void end_report() noexcept;

}  // namespace btl_rdma
