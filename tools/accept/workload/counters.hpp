// What the plugin has counted since this object was made. All is 0 if another transport carries the job.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace btl_rdma::workload {

using BytesByPort = std::map<std::string, std::uint64_t>;

class Counters {
  public:
    Counters();
    ~Counters();
    Counters(const Counters&) = delete;
    Counters& operator=(const Counters&) = delete;

    // Sent, received, put and got.
    [[nodiscard]] std::uint64_t bytes() const { return sum(bytes_); }
    [[nodiscard]] std::uint64_t recoveries() const { return sum(recoveries_); }
    [[nodiscard]] BytesByPort bytes_by_port() const;

  private:
    using Handles = std::vector<MPI_T_pvar_handle>;

    [[nodiscard]] Handles open(const std::string& prefix, std::initializer_list<const char*> names) const;
    [[nodiscard]] std::uint64_t sum(const Handles& handles) const;

    MPI_T_pvar_session session_{};
    Handles bytes_;
    Handles recoveries_;
    std::map<std::string, Handles> ports_;
};

}  // namespace btl_rdma::workload
