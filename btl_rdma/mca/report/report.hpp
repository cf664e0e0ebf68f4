// What the plugin tells of this process, and when. These do nothing unless a parameter asks for an output.
#pragma once

#include <string>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// When the component is opened, which happens whether or not it is then started.
void open_report() noexcept;
// Once the transport runs. It must stay until `end_report`.
void begin_report(const Fabric& fabric);
// In place of that, if the plugin steps aside.
void report_unused(const Fabric& fabric, const std::string& reason);
// `passed_over` is empty unless that PML uses no BTL, and then says so.
void report_pml(const std::string& name, const std::string& passed_over);

// On the service thread.
void report_fault(const report::Fault& fault);
// Before the plugin ends the job.
void report_error(const std::string& error) noexcept;

// At the start of MPI_Finalize.
void report_finalizing() noexcept;
// After the transport has finished and before it is destroyed, or when MPI has ended without that.
void end_report() noexcept;

}  // namespace btl_rdma
