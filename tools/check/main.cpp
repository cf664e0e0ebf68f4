#include <cstdio>
#include <fstream>

#include "btl_rdma/base/error_line.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/text.hpp"
#include "tools/check/links.hpp"
#include "tools/check/reports.hpp"
#include "tools/check/stress.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/page/document.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kDescription =
    "Tests the RDMA links between hosts with verified data, and gives a verdict for each host. Start one "
    "rank on each host, with mpirun or with "
    "srun --mpi=pmix.\v"
    "Open MPI's btl_rdma_* settings choose the ports and connectors, as they do for a job.\n"
    "Exit status: 0 if all is well; 1 if a host fails the check, or for a loss or a wrong byte; 2 if it "
    "cannot run.";

struct Options {
    bool as_json = false;
    std::uint32_t seconds = 15;
    std::uint32_t least_bandwidth = 0;
    std::uint32_t duration = 0;
    bool is_strict = false;
    bool has_all_pairs = false;
    std::string page_path;
    Detail detail;
    bool stresses = false;
    StressOptions stress;
};

std::vector<Option> stress_options(StressOptions& stress) {
    FlowPlan& plan = stress.plan;
    const auto take_transport = [&plan](const std::string& text) {
        plan.is_reliable = lower_case(text) == "rc";
        if (!plan.is_reliable && lower_case(text) != "uc") throw Error("rc or uc");
    };
    return {{"operations", "LIST", "Some of send, read, write and write-imm, taken in turn (write)",
             [&plan](const std::string& list) { plan.operations = parse_operations(list); }},
            {"transport", "rc|uc", "Reliable connections, or unreliable ones, which show losses (rc)",
             take_transport},
            number("threads", stress.threads, 1, 128, "Threads on each host (1)"),
            number("queue-pairs", stress.queue_pairs, 1, 256, "Queue pairs of each thread (1)"),
            number("outstanding", plan.outstanding, 1, 1 << 16, "Requests in flight on each queue pair (32)"),
            number("iterations", plan.iterations, 1, 1 << 30, "Requests on each queue pair (1000)"),
            number("segments", plan.segments, 1, 1024,
                   "Segments of each request; too many for the device are split (1)"),
            number("segment-size", plan.segment_bytes, 8, 128 << 20,
                   "Bytes of each segment, such as 10K (4K)", Quantity::kBytes),
            flag("grh", stress.has_global_route, "Send a global route header, as RoCE always does"),
            flag("both-sides", stress.both_sides, "Let both hosts of a pair make requests")};
}

std::vector<Option> verdict_options(Options& options) {
    const auto take_path = [&options](const std::string& path) {
        // With the name forgotten, the next option would be taken for it.
        if (path.empty() || path.starts_with('-')) throw Error("the name of a file");
        options.page_path = path;
    };
    return {flag("strict", options.is_strict,
                 "Also fail for a host with fewer rails or a lower rate than the others, or with new errors"),
            flag("all-pairs", options.has_all_pairs, "Check every pair of hosts, also of more than 32"),
            number("duration", options.duration, 0, 7 * 24 * 3600,
                   "Keep testing for so long, such as 10m, to catch ports that flap or have errors",
                   Quantity::kSeconds),
            {"html", "FILE", "Also write the result as a page, on the first host", take_path},
            flag("matrix", options.detail.has_matrix, "Print the figures of every link"),
            flag("verbose", options.detail.is_verbose, "Print every bad host and every bad link")};
}

// Adds the options so that the one given last leaves its name in `given`.
void add_noted(std::vector<Option>& table, std::vector<Option> options, std::string& given) {
    for (Option& option : options) {
        option.take = [&given, name = option.name, take = option.take](const std::string& text) {
            given = name;
            take(text);
        };
        table.push_back(std::move(option));
    }
}

Options parse_options(int argc, char** argv) {
    Options options;
    std::vector<Option> table{
        flag("json", options.as_json, "Print JSON"),
        number("timeout", options.seconds, 1, 3600,
               "Silence after which a link counts as broken, such as 90s or 5m (15 seconds)",
               Quantity::kSeconds),
        number("min-bandwidth", options.least_bandwidth, 0, 1 << 30, "A link is also slow below so many MB/s",
               Quantity::kMegabytesPerSecond),
        flag("stress", options.stresses, "Pair the hosts off, and drive the verbs directly"),
        {nullptr, nullptr, "Without --stress:"}};
    std::string verdict_option, stress_option;
    add_noted(table, verdict_options(options), verdict_option);
    table.push_back({nullptr, nullptr, "With --stress:"});
    add_noted(table, stress_options(options.stress), stress_option);
    parse_command_line(argc, argv, kDescription, table);
    if (!options.stresses && !stress_option.empty()) throw Error("--" + stress_option + " needs --stress");
    if (options.stresses && !verdict_option.empty())
        throw Error("--" + verdict_option + " does not go with --stress");
    validate(options.stress);
    return options;
}

int check_links(Launch& launch, LocalNode& node, const Options& options) {
    const bool writes_page = launch.rank() == 0 && !options.page_path.empty();
    // This is tried first, so that a wrong path does not cost a long run.
    if (writes_page && !std::ofstream(options.page_path, std::ios::app))
        throw Error("cannot write " + printable(options.page_path) + " on " + printable(launch.host()),
                    errno);
    const Standards standards{static_cast<double>(options.least_bandwidth), options.is_strict,
                              options.duration != 0};
    const Observations seen = observe_links(launch, node,
                                            {options.has_all_pairs, std::chrono::seconds(options.duration),
                                             standards.least_megabytes_per_second});
    if (launch.rank() != 0) return kHealthy;
    const Judgement judgement = judge(seen, standards);
    std::fputs((options.as_json ? json_report(seen, judgement) : text_report(seen, judgement, options.detail))
                   .c_str(),
               stdout);
    std::fflush(stdout);
    if (writes_page) {
        page::save(page_report(seen, judgement), options.page_path);
        std::fprintf(stderr, "wrote %s on %s\n", printable(options.page_path).c_str(),
                     printable(launch.host()).c_str());
    }
    return judgement.passes() ? kHealthy : kFaultFound;
}

int run(const Options& options) {
    const Site site = read_site();
    Launch launch;
    if (const std::string names = site.unknown_names(); !names.empty() && launch.rank() == 0)
        write_error_line("btl-rdma-check: " + names);
    LocalNode node(launch, site, std::chrono::seconds(options.seconds));
    const int status = options.stresses ? run_stress(launch, node, options.stress, options.as_json)
                                        : check_links(launch, node, options);
    std::fflush(stdout);
    launch.barrier();
    return status;
}

}  // namespace
}  // namespace btl_rdma::tools

int main(int argc, char** argv) try {
    return btl_rdma::tools::run(btl_rdma::tools::parse_options(argc, argv));
} catch (const std::exception& error) {
    btl_rdma::write_error_line(std::string("btl-rdma-check: ") + error.what());
    return btl_rdma::tools::kCannotRun;
}
