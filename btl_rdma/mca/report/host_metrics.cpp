#include "btl_rdma/mca/report/host_metrics.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "btl_rdma/base/file_lock.hpp"
#include "btl_rdma/mca/report/files.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"
#include "btl_rdma/report/metrics.hpp"
#include "btl_rdma/report/record_bytes.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr off_t kSlotBytes = 16384;
constexpr Clock::duration kPatienceForLock = 2s;
// Twice the longest interval. The last values of a job stay this long at least, for Prometheus to see them.
constexpr auto kAgeOfAbandonedFile = 10min;

std::string as_file_name(std::string text) {
    const auto is_odd = [](char letter) {
        return std::string_view("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-")
                   .find(letter) == std::string_view::npos;
    };
    std::ranges::replace_if(text, is_odd, '_');
    return text;
}

// Leaves out what the metrics do not show, and so whatever could outgrow a slot.
report::Record abridged(report::Record record) {
    std::map<std::pair<std::string, report::Cause>, report::FaultTotal> by_port;
    for (const report::FaultTotal& total : std::exchange(record.fault_totals, {})) {
        report::FaultTotal& sum = by_port[{total.port, total.cause}];
        sum = {total.port, {}, {}, total.cause, sum.count + total.count, sum.length + total.length, {}, {}};
    }
    for (const auto& [key, sum] : by_port) record.fault_totals.push_back(sum);
    record.reason.clear();
    record.unused_ports.clear();
    record.unreachable_hosts.clear();
    return record;
}

bool is_at_work(const report::Record& rank) { return rank.outcome == report::Outcome::kRunning; }

std::vector<report::Metric> metrics() {
    std::vector<report::Metric> all;
    for (const Variable& variable : variables())
        all.push_back({variable.name, variable.help, variable.kind != MCA_BASE_PVAR_CLASS_COUNTER});
    return all;
}

}  // namespace

HostMetrics::HostMetrics(std::string directory, Clock::duration interval, const report::Record& own)
    : directory_(std::move(directory)),
      name_("btl-rdma." + std::to_string(own.job) + "." + as_file_name(own.host) + ".prom"),
      interval_(interval),
      slot_count_(processes_on_host()),
      own_slot_(rank_on_host()) {
    const std::string shared = session_directory();
    if (shared.empty() && slot_count_ > 1)
        throw Error("the job has no session directory in which to add up its counters");
    const std::string path = shared + "/btl_rdma." + std::to_string(own.job) + ".metrics";
    slots_ = UniqueFd(shared.empty() ? memfd_create("btl_rdma", MFD_CLOEXEC)
                                     : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!slots_) throw Error("cannot write " + path, errno);
}

void HostMetrics::update(const report::Record& own) {
    std::vector<std::uint8_t> slot = report::encode(abridged(own));
    const auto size = static_cast<std::uint32_t>(slot.size());
    const auto* const size_bytes = reinterpret_cast<const std::uint8_t*>(&size);
    slot.insert(slot.begin(), size_bytes, size_bytes + sizeof size);
    const FileLock lock(slots_.get(), kPatienceForLock);
    if (!lock || std::ssize(slot) > kSlotBytes) return;
    if (pwrite(slots_.get(), slot.data(), slot.size(), own_slot_ * kSlotBytes) < 0)
        throw Error("cannot write to the job's session directory", errno);
    if (is_at_work(own) && !is_stale()) return;
    const std::vector<report::Record> ranks = read_slots();
    // When all ranks finish at once, the last one writes for them.
    const bool is_left_to_others =
        own.outcome == report::Outcome::kFinished && std::ranges::any_of(ranks, is_at_work);
    if (ranks.empty() || (is_left_to_others && !is_stale())) return;
    replace_file(directory_, name_, report::metrics_text(ranks, metrics()));
    if (!std::exchange(has_written_, true)) remove_abandoned_files();
}

bool HostMetrics::is_stale() const {
    std::error_code missing;
    const fs::file_time_type written = fs::last_write_time(directory_ + "/" + name_, missing);
    return missing || std::chrono::abs(fs::file_time_type::clock::now() - written) > interval_ / 2;
}

std::vector<report::Record> HostMetrics::read_slots() const {
    std::vector<report::Record> ranks;
    for (std::uint32_t slot = 0; slot < slot_count_; ++slot) {
        std::uint32_t size = 0;
        if (pread(slots_.get(), &size, sizeof size, slot * kSlotBytes) <= 0 || size > kSlotBytes) continue;
        std::vector<std::uint8_t> bytes(size);
        if (pread(slots_.get(), bytes.data(), size, slot * kSlotBytes + off_t{sizeof size}) != size) continue;
        if (std::optional<report::Record> record = report::decode(bytes)) ranks.push_back(std::move(*record));
    }
    return ranks;
}

// Or the node exporter would serve every job that the host has ever run.
void HostMetrics::remove_abandoned_files() const {
    std::error_code ignored;
    for (fs::directory_iterator each(directory_, ignored); each != fs::directory_iterator();
         each.increment(ignored)) {
        const std::string name = each->path().filename();
        if (!name.starts_with("btl-rdma.") || !name.ends_with(".prom")) continue;
        std::error_code gone;
        const fs::file_time_type written = each->last_write_time(gone);
        if (!gone && fs::file_time_type::clock::now() - written > kAgeOfAbandonedFile)
            fs::remove(each->path(), ignored);
    }
}

}  // namespace btl_rdma
