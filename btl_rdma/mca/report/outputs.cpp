#include "btl_rdma/mca/report/outputs.hpp"

#include <utility>

#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/report/files.hpp"
#include "btl_rdma/mca/say.hpp"
#include "btl_rdma/report/record_json.hpp"
#include "btl_rdma/report/record_text.hpp"

namespace btl_rdma {
namespace {

using report::Outcome;

// A rank that is killed outright writes nothing, so its file is saved after a fault. The pause lets a storm
// of faults cost one write.
constexpr Clock::duration kPauseBeforeSaving = std::chrono::seconds(5);

}  // namespace

Outputs::Outputs(const Recorder& recorder)
    : recorder_(recorder),
      is_printed_(parameter_values().truth("report")),
      directory_(parameter_values().text("report_dir")),
      interval_(std::chrono::seconds(parameter_values().number("metrics_interval"))) {
    const report::Record own = recorder.take(Outcome::kRunning);
    if (parameter_values().truth("syslog")) log_.emplace(own);
    try {
        const std::string& directory = parameter_values().text("metrics_dir");
        if (!directory.empty()) metrics_.emplace(directory, interval_, own);
    } catch (const Error& error) {
        if (claims_.claim("metrics")) say(std::string(error.what()) + ". No metrics are written");
    }
}

void Outputs::start() {
    if (!has_files() && !log_) return;
    try {
        thread_ = ServiceThread::create([](const char* what) { say(std::string("cannot report: ") + what); });
        if (metrics_) thread_->post([this] { refresh_metrics(); });
        thread_->start();
    } catch (const std::exception& error) {
        thread_.reset();
        say(std::string("nothing is reported until the job ends: ") + error.what());
    }
}

void Outputs::stop() {
    if (thread_) thread_->stop();
}

void Outputs::refresh_metrics() {
    thread_->after(interval_, [this] { refresh_metrics(); });
    const std::lock_guard lock(mutex_);
    if (!is_concluded_) write_metrics(recorder_.take(Outcome::kRunning));
}

void Outputs::note_fault(const report::Fault& fault) {
    if (!thread_) return;
    thread_->post([this, fault] {
        if (log_) log_->write(fault);
        if (directory_.empty() || std::exchange(is_save_due_, true)) return;
        thread_->after(kPauseBeforeSaving, [this] {
            is_save_due_ = false;
            save(Outcome::kRunning);
        });
    });
}

void Outputs::save(Outcome outcome) noexcept {
    const std::lock_guard lock(mutex_);
    if (is_concluded_) return;
    const report::Record record = recorder_.take(outcome);
    write_file(record);
    write_metrics(record);
}

void Outputs::conclude(Outcome outcome, const std::string& reason) noexcept {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_concluded_, true)) return;
    const report::Record record = recorder_.take(outcome, reason);
    if (is_printed_) say(report::to_text(record));
    write_file(record);
    write_metrics(record);
    if (log_ && outcome == Outcome::kFailed) log_->write_failure(reason);
}

void Outputs::write_file(const report::Record& record) {
    if (directory_.empty()) return;
    try {
        replace_file(directory_,
                     "btl-rdma." + std::to_string(record.job) + "." + std::to_string(record.rank) + ".json",
                     report::to_json(record).text() + "\n");
    } catch (const Error& error) {
        if (claims_.claim("report_dir")) say(std::string(error.what()) + ". Check btl_rdma_report_dir");
    }
}

void Outputs::write_metrics(const report::Record& record) {
    try {
        if (metrics_) metrics_->update(record);
    } catch (const Error& error) {
        if (claims_.claim("metrics")) say(std::string(error.what()) + ". Check btl_rdma_metrics_dir");
    }
}

}  // namespace btl_rdma
