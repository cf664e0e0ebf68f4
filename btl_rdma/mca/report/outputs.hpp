#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/mca/report/host_metrics.hpp"
#include "btl_rdma/mca/report/recorder.hpp"
#include "btl_rdma/mca/report/system_log.hpp"

namespace btl_rdma {

// Everywhere that the parameters send a rank's record: standard error, its file, the host's metrics and
// syslog. Any thread may call its members.
class Outputs {
  public:
    // On an application thread, while Open MPI runs.
    explicit Outputs(const Recorder& recorder);

    // Starts the thread that writes while the job runs, if anything is to be written. A slow file system or
    // a full syslog then holds up neither the program nor the service thread.
    void start();
    // Writes what is waiting, and ends that thread.
    void stop();
    [[nodiscard]] bool has_files() const { return !directory_.empty() || metrics_; }

    void note_fault(const report::Fault& fault);
    // Writes the files, which a later call may replace.
    void save(report::Outcome outcome) noexcept;
    // Only the first outcome counts; what follows is its consequence.
    void conclude(report::Outcome outcome, const std::string& reason = {}) noexcept;

  private:
    void refresh_metrics();
    void write_file(const report::Record& record);
    void write_metrics(const report::Record& record);

    const Recorder& recorder_;
    const bool is_printed_;
    const std::string directory_;
    const Clock::duration interval_;
    const HostClaims claims_;
    std::optional<HostMetrics> metrics_;
    std::optional<SystemLog> log_;

    std::mutex mutex_;
    bool is_concluded_ = false;
    bool is_save_due_ = false;  // on the thread alone
    std::unique_ptr<ServiceThread> thread_;
};

}  // namespace btl_rdma
