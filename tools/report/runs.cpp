#include "tools/report/runs.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::report {
namespace {

// A rank that starts this long after all others have ended is from a later run.
constexpr std::chrono::minutes kPause{1};

std::string directory_of(const RankFile& file) { return file.path.substr(0, file.path.rfind('/') + 1); }

class OpenRun {
  public:
    // A launcher need not pass the scheduler's job id to every rank, so an absent one fits any.
    [[nodiscard]] bool admits(const Record& record) const {
        if (ranks_.contains(record.rank)) return false;
        if (!scheduler_job_.empty() && !record.scheduler_job.empty() &&
            scheduler_job_ != record.scheduler_job)
            return false;
        if (job_size_ != 0 && record.job_size != 0 && job_size_ != record.job_size) return false;
        // Hosts' clocks may differ, so times are compared only on one host.
        const auto ended = ended_.find(record.host);
        return !record.started || ended == ended_.end() || *record.started <= ended->second + kPause;
    }

    void add(const RankFile& file) {
        const Record& record = file.record;
        files.push_back(&file);
        directories.insert(directory_of(file));
        ranks_.insert(record.rank);
        scheduler_job_ = std::max(scheduler_job_, record.scheduler_job);
        job_size_ = std::max(job_size_, record.job_size);
        if (const std::optional<Time> end = std::max(record.started, record.ended))
            ended_[record.host] = std::max(ended_[record.host], *end);
    }

    Run files;
    std::set<std::string> directories;

  private:
    std::set<std::uint32_t> ranks_;
    std::string scheduler_job_;
    std::uint32_t job_size_ = 0;
    std::map<std::string, Time> ended_;
};

// Two reports of one process have the same start, and the later is kept. Without a start, they must be equal.
std::vector<const RankFile*> without_copies(Files& files) {
    std::vector<const RankFile*> kept;
    using Process = std::tuple<std::uint32_t, std::uint32_t, std::string, std::string, std::optional<Time>>;
    std::map<Process, std::vector<std::size_t>> alike;
    for (const RankFile& file : files.ranks) {
        const Record& record = file.record;
        auto& others = alike[{record.job, record.rank, record.host, record.scheduler_job, record.started}];
        const auto same = std::ranges::find_if(
            others, [&](std::size_t i) { return record.started || kept[i]->record == record; });
        if (same == others.end()) {
            others.push_back(kept.size());
            kept.push_back(&file);
            continue;
        }
        const auto age = [](const Record& report) {
            return std::pair(report.outcome != Outcome::kRunning, report.ended);
        };
        const RankFile* copy = &file;
        if (age(record) > age(kept[*same]->record)) std::swap(copy, kept[*same]);
        files.skipped.push_back({copy->path, "it is from the same rank as " + readable(kept[*same]->path)});
    }
    return kept;
}

// The latest run that admits the file, and for choice one that has files from the same directory.
OpenRun& run_for(const RankFile& file, std::vector<OpenRun>& runs) {
    OpenRun* elsewhere = nullptr;
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
        if (!run->admits(file.record)) continue;
        if (run->directories.contains(directory_of(file))) return *run;
        if (elsewhere == nullptr) elsewhere = &*run;
    }
    return elsewhere != nullptr ? *elsewhere : runs.emplace_back();
}

}  // namespace

std::vector<Run> runs_of(Files& files) {
    std::vector<const RankFile*> ranks = without_copies(files);
    const auto start = [](const RankFile* file) { return file->record.started; };
    std::ranges::stable_sort(ranks, {}, start);
    std::map<std::uint32_t, std::vector<OpenRun>> by_job;
    for (const RankFile* file : ranks) run_for(*file, by_job[file->record.job]).add(*file);
    std::vector<Run> runs;
    for (auto& [job, open_runs] : by_job)
        for (OpenRun& run : open_runs) runs.push_back(std::move(run.files));
    std::ranges::stable_sort(runs, {}, [&](const Run& run) { return start(run.front()); });
    return runs;
}

}  // namespace btl_rdma::report
