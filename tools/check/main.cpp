#include <cstdio>

#include "btl_rdma/fabric/name_list.hpp"
#include "tools/check/link_report.hpp"
#include "tools/check/stress.hpp"
#include "tools/common/command_line.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kDescription =
    "Tests the RDMA links between hosts with verified data. Start one rank on each host, with mpirun or with "
    "srun --mpi=pmix.\v"
    "Open MPI's btl_rdma_* settings choose the ports and connectors, as they do for a job.\n"
    "Exit status: 0 if all is well; 1 for a broken or slow link, a loss or a wrong byte; 2 if it cannot run.";

struct Options {
    bool as_json = false;
    std::uint32_t seconds = 15;
    std::uint32_t least_bandwidth = 0;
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
        {nullptr, nullptr, "With --stress:"}};
    std::string stress_option;
    for (Option& option : stress_options(options.stress)) {
        option.take = [&stress_option, name = option.name, take = option.take](const std::string& text) {
            stress_option = name;
            take(text);
        };
        table.push_back(std::move(option));
    }
    parse_command_line(argc, argv, kDescription, table);
    if (!options.stresses && !stress_option.empty()) throw Error("--" + stress_option + " needs --stress");
    validate(options.stress);
    return options;
}

int run(const Options& options) {
    const Site site = read_site();
    Launch launch;
    if (const std::string names = site.unknown_names(); !names.empty() && launch.rank() == 0)
        std::fprintf(stderr, "btl-rdma-check: %s\n", names.c_str());
    LocalNode node(launch, site, std::chrono::seconds(options.seconds));
    int status = kHealthy;
    if (options.stresses) {
        status = run_stress(launch, node, options.stress, options.as_json);
    } else if (const std::vector<LinkResult> results = measure_links(launch, node); launch.rank() == 0) {
        status = report_links(node.members(), results, options.least_bandwidth, options.as_json)
                     ? kHealthy
                     : kFaultFound;
    }
    std::fflush(stdout);
    launch.barrier();
    return status;
}

}  // namespace
}  // namespace btl_rdma::tools

int main(int argc, char** argv) try {
    return btl_rdma::tools::run(btl_rdma::tools::parse_options(argc, argv));
} catch (const std::exception& error) {
    std::fprintf(stderr, "btl-rdma-check: %s\n", error.what());
    return btl_rdma::tools::kCannotRun;
}
