#pragma once

#include <mutex>
#include <string>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// Makes this rank's record, for any thread. It holds copies, since Open MPI 5.0 has ended its runtime by the
// time of the last one.
class Recorder {
  public:
    // On an application thread, while Open MPI runs.
    Recorder();

    // `is_running` says that the transport has been started on the fabric, and stays until the last `take`.
    void set_fabric(const Fabric& fabric, bool is_running);
    void set_pml(const std::string& name);
    [[nodiscard]] report::Record take(report::Outcome outcome, const std::string& reason = {}) const;

  private:
    mutable std::mutex mutex_;
    report::Record fixed_;
};

}  // namespace btl_rdma
