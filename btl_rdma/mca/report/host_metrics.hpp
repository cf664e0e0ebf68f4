#pragma once

#include <string>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// btl_rdma_metrics_dir: one file for all of a job's ranks on this host. Each rank keeps its record in a slot
// of a file in the session directory, and whichever finds the metrics stale writes them anew. So no rank is
// the leader, whose end would stop them.
class HostMetrics {
  public:
    // On an application thread, while Open MPI runs. Throws Error.
    HostMetrics(std::string directory, Clock::duration interval, const report::Record& own);

    // A record that is not "running" is always written out. Throws Error.
    void update(const report::Record& own);

  private:
    [[nodiscard]] bool is_stale() const;
    [[nodiscard]] std::vector<report::Record> read_slots() const;
    void remove_abandoned_files() const;

    std::string directory_;
    std::string name_;
    Clock::duration interval_;
    UniqueFd slots_;
    std::uint32_t slot_count_;
    std::uint32_t own_slot_;
    bool has_written_ = false;
};

}  // namespace btl_rdma
