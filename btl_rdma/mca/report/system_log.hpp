#pragma once

#include <string>

#include "btl_rdma/mca/host_claims.hpp"
#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// btl_rdma_syslog. All ranks of a host see the same outage, so for each link only one of them speaks.
class SystemLog {
  public:
    // On an application thread, while Open MPI runs.
    explicit SystemLog(const report::Record& own);

    // One thread at a time. A fault with a length has ended.
    void write(const report::Fault& fault);
    // Any thread may call this.
    void write_failure(const std::string& reason) const;

  private:
    void write_line(int priority, const std::string& text) const;

    std::string prefix_;
    HostClaims claims_;
};

}  // namespace btl_rdma
