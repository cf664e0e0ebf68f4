#include "btl_rdma/mca/report/report.hpp"

#include <unistd.h>

#include <cstdlib>
#include <future>
#include <optional>

#include "btl_rdma/base/thread.hpp"
#include "btl_rdma/mca/compat/mpi_events.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/job_summary.hpp"
#include "btl_rdma/mca/report/outputs.hpp"
#include "btl_rdma/mca/report/termination_watch.hpp"
#include "btl_rdma/mca/say.hpp"

namespace btl_rdma {
namespace {

using report::Outcome;

constexpr std::chrono::seconds kPatienceAtExit{2};

struct Report {
    Recorder recorder;
    Outputs outputs{recorder};
    const pid_t process = getpid();
    bool owes_summary = parameter_values().truth("summary");
    std::string why_unused;
    std::optional<TerminationWatch> watch;

    // Under a PML that uses no BTL, windows may still have gone through the plugin.
    [[nodiscard]] bool is_unused() const {
        return !why_unused.empty() && (!is_running() || current_counters().transport.connections == 0);
    }
    [[nodiscard]] Outcome ending() const { return is_unused() ? Outcome::kNotUsed : Outcome::kFinished; }
    [[nodiscard]] std::string reason() const { return is_unused() ? why_unused : ""; }
    void conclude() { outputs.conclude(ending(), reason()); }
};

// It outlives the component, which Open MPI closes at once if the plugin steps aside. Nor does `exit` destroy
// it, since that may find its threads at work.
Report* current = nullptr;

bool is_wanted() {
    const ParameterValues& values = parameter_values();
    return values.truth("report") || values.truth("summary") || values.truth("syslog") ||
           !values.text("report_dir").empty() || !values.text("metrics_dir").empty();
}

// A later exit handler may still call MPI_Finalize. And a signal handler may have called `exit` while it
// interrupted the holder of a lock, so the wait is bounded.
void report_at_exit() noexcept try {
    if (current == nullptr || current->process != getpid() || !is_running()) return;
    std::packaged_task<void()> task(
        [] { has_mpi_ended() ? current->conclude() : current->outputs.save(Outcome::kExited); });
    const std::future<void> done = task.get_future();
    start_thread(std::move(task)).detach();
    done.wait_for(kPatienceAtExit);
} catch (const std::exception& error) {
    say(std::string("no report is written: ") + error.what());
}

}  // namespace

void open_report() noexcept try {
    delete std::exchange(current, nullptr);
    if (!is_wanted()) return;
    current = new Report;
    if (current->owes_summary) promise_record();
    [[maybe_unused]] static const int registered_once = std::atexit(report_at_exit);
} catch (const std::exception& error) {
    say(std::string("nothing is reported: ") + error.what());
}

void begin_report(const Fabric& fabric) {
    if (current == nullptr) return;
    current->recorder.set_fabric(fabric, true);
    current->outputs.start();
    // When one rank fails, the launcher ends the others with SIGTERM.
    if (current->outputs.has_files())
        current->watch.emplace([] { current->outputs.conclude(Outcome::kTerminated, "SIGTERM"); });
}

void report_unused(const Fabric& fabric, const std::string& reason) {
    if (current == nullptr) return;
    current->recorder.set_fabric(fabric, false);
    current->why_unused = reason;
    current->conclude();
}

void report_pml(const std::string& name, const std::string& passed_over) {
    if (current == nullptr) return;
    current->recorder.set_pml(name);
    if (current->why_unused.empty()) current->why_unused = passed_over;
    if (!is_running() && !passed_over.empty()) current->conclude();
}

void report_fault(const report::Fault& fault) {
    if (current != nullptr) current->outputs.note_fault(fault);
}

void report_so_far() noexcept {
    if (current != nullptr) current->outputs.save(Outcome::kRunning);
}

void report_error(const std::string& error) noexcept {
    if (current != nullptr) current->outputs.conclude(Outcome::kFailed, error);
}

bool is_summary_owed() { return current != nullptr && current->owes_summary; }

void report_finalizing() noexcept {
    if (current != nullptr && std::exchange(current->owes_summary, false))
        contribute_to_summary(current->recorder.take(current->ending(), current->reason()));
}

void end_report() noexcept {
    if (current == nullptr) return;
    current->outputs.stop();
    current->conclude();
    current->watch.reset();
}

}  // namespace btl_rdma
