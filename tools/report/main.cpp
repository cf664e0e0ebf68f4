// btl-rdma-report: one picture of a job, from the files of its ranks.
#include <algorithm>
#include <cstdio>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/readable.hpp"
#include "btl_rdma/report/summary.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/page/document.hpp"
#include "tools/common/page/time_line.hpp"
#include "tools/common/quiet_log.hpp"
#include "tools/report/output.hpp"

namespace btl_rdma::report {
namespace {

constexpr const char* kDescription =
    "Shows what a job did, from the files that its ranks wrote with --mca btl_rdma_report_dir DIR. Each PATH "
    "is such a "
    "directory, or one file.\v"
    "The exit status is 0 if a report was made, and 2 if none could be. With --strict, it is 1 if a job has "
    "a fault or a warning.";

constexpr std::size_t kSkippedNamed = 20;

struct Request {
    std::vector<std::string> paths;
    std::vector<std::string> jobs;
    std::string page;
    bool is_json = false;
    bool is_latest = false;
    bool is_verbose = false;
    bool is_strict = false;
};

Request parse_request(int argc, char** argv) {
    Request request;
    const auto take_page = [&](const std::string& path) {
        // When the page's name is forgotten, the next word would be taken for it, and a report overwritten.
        if (path.empty() || path.starts_with("--") || path.ends_with(".json"))
            throw Error("the name of the page to write, such as job.html, or - for standard output");
        request.page = path;
    };
    const auto take_job = [&](const std::string& id) {
        if (id.empty()) throw Error("a job id");
        request.jobs.push_back(id);
    };
    tools::parse_command_line(
        argc, argv, kDescription,
        {{"html", "FILE", "Also write a page for a browser; - writes only the page, to standard output",
          take_page},
         tools::flag("json", request.is_json, "Print one JSON object in place of the text"),
         {"job", "ID", "Show only the job with this id of the scheduler or of Open MPI; may be repeated",
          take_job},
         tools::flag("latest", request.is_latest, "Show only the job that started last"),
         tools::flag("verbose", request.is_verbose, "Print every finding, fault and skipped file"),
         tools::flag("strict", request.is_strict, "Exit with 1 if a job has a fault or a warning")},
        {"PATH...", &request.paths});
    if (request.page == "-" && request.is_json)
        throw Error("--json and --html - cannot both write to standard output");
    return request;
}

void name_skipped(const std::vector<SkippedFile>& skipped, const Request& request) {
    tools::QuietLog log;
    const std::size_t named = request.is_verbose ? skipped.size() : std::min(skipped.size(), kSkippedNamed);
    for (std::size_t i = 0; i < named; ++i)
        log.warn("skipped " + readable(skipped[i].path) + ": " + skipped[i].reason);
    if (named < skipped.size())
        log.warn("skipped " + count_text(skipped.size() - named, "more file") + "; --verbose names them");
}

// A scheduler's id may go on after a dot, with a server or a step: 4711 chooses 4711.pbs01.
bool has_id(const Run& run, const std::string& id) {
    return std::ranges::any_of(run, [&](const RankFile* file) {
        const std::string& scheduler_job = file->record.scheduler_job;
        return std::to_string(file->record.job) == id || scheduler_job == id ||
               scheduler_job.starts_with(id + ".");
    });
}

void choose(std::vector<Run>& runs, const Request& request) {
    if (runs.empty()) {
        throw Error("found no reports in " + names_text({request.paths.begin(), request.paths.end()}) +
                    ". A job writes them with --mca btl_rdma_report_dir DIR");
    }
    for (const std::string& id : request.jobs) {
        if (std::ranges::any_of(runs, [&](const Run& run) { return has_id(run, id); })) continue;
        Names known;
        for (const Run& run : runs) {
            const Record& record = run.front()->record;
            known.insert(record.scheduler_job.empty() ? std::to_string(record.job) : record.scheduler_job);
        }
        throw Error("found no job " + name_text(id) + ", only " + names_text(known));
    }
    if (!request.jobs.empty()) {
        std::erase_if(runs, [&](const Run& run) {
            return std::ranges::none_of(request.jobs, [&](const std::string& id) { return has_id(run, id); });
        });
    }
    if (!request.is_latest || runs.size() == 1) return;
    if (!runs.back().front()->record.started)
        throw Error("these reports have no times, so --latest cannot choose; use --job");
    runs.erase(runs.begin(), runs.end() - 1);
}

std::string as_text(const std::vector<Job>& jobs, bool is_verbose) {
    std::string text;
    for (const Job& job : jobs) {
        if (!text.empty()) text += "\n";
        text += capitalized(summary_text(job.picture, job.findings,
                                         is_verbose ? job.findings.size() : kFindingsInSummary)) +
                "\n";
        if (job.picture.started && (is_verbose || jobs.size() > 1))
            text += "  It started at " + tools::page::date_and_time(*job.picture.started) + " UTC.\n";
        if (!is_verbose) continue;
        for (const Event& event : job.events)
            text += "  " + tools::page::date_and_time(event.began) + " " + end_text(event.own) + ": " +
                    event_text(event) + "\n";
        if (!job.has_all_events) text += "  Ranks with many faults list only their first and latest.\n";
    }
    return text;
}

void print(const std::string& text) {
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
        throw Error("cannot write the report", errno);
}

int run(const Request& request) {
    Files files = read_files(request.paths);
    std::vector<Run> runs = runs_of(files);
    name_skipped(files.skipped, request);
    choose(runs, request);
    std::vector<Job> jobs;
    jobs.reserve(runs.size());
    for (const Run& run : runs) jobs.push_back(job_of(run, files.peer_hosts));
    if (request.page == "-") {
        print(as_page(jobs, files.skipped).markup());
    } else {
        print(request.is_json ? as_json(jobs, files.skipped) + "\n" : as_text(jobs, request.is_verbose));
        if (!request.page.empty()) tools::page::save(as_page(jobs, files.skipped), request.page);
    }
    const bool has_problem = std::ranges::any_of(jobs, [](const Job& job) {
        return !job.findings.empty() && job.findings.front().severity != Severity::kAdvice;
    });
    return request.is_strict && has_problem ? tools::kFaultFound : tools::kHealthy;
}

}  // namespace
}  // namespace btl_rdma::report

int main(int argc, char** argv) {
    try {
        return btl_rdma::report::run(btl_rdma::report::parse_request(argc, argv));
    } catch (const std::exception& error) {
        btl_rdma::tools::QuietLog().warn(error.what());
        return btl_rdma::tools::kCannotRun;
    }
}
