#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <variant>

#include "test/sim/supervisor/adjustments.hpp"
#include "test/sim/supervisor/supervisor.hpp"
#include "test/sim/supervisor/words.hpp"

namespace btl_rdma::sim {
namespace {

struct Option {
    std::string_view name;
    std::variant<bool Options::*, uint64_t Options::*, double Options::*, Range Options::*> field;
    const char* help;
    uint64_t least = 0;
    uint64_t most = UINT32_MAX;
};

constexpr Option kOptions[] = {
    {"hosts", &Options::hosts, "hosts n1 to nN (2)", 1, kMaxHosts},
    {"rails", &Options::rails, "devices of each kind in a host (1; fat-node has 8)", 1, kMaxRails},
    {"ports", &Options::ports, "ports on a device (1)", 1, 2},
    {"one-subnet", &Options::one_subnet,
     "all ports of a kind share a subnet; otherwise each rail has its own"},
    {"one-adapter", &Options::one_adapter, "a host's devices are functions of one adapter"},
    {"one-prefix", &Options::one_prefix, "all InfiniBand networks have the default subnet prefix"},
    {"routed", &Options::routed, "each host has its own subnets, joined by routers"},
    {"shallow-host", &Options::shallow_host, "host N allows only 2 outstanding reads", 1, kMaxHosts},
    {"small-mtu-host", &Options::small_mtu_host, "host N has an MTU of 512", 1, kMaxHosts},
    {"no-srq", &Options::no_srq, "no shared receive queues"},
    {"plain-verbs", &Options::plain_verbs, "no extended work requests or completions, no thread domains"},
    {"in-order", &Options::in_order, "ibv_query_qp_data_in_order says yes"},
    {"no-solicited", &Options::no_solicited, "a completion queue cannot be armed for solicited events only"},
    {"grh-required", &Options::grh_required,
     "InfiniBand ports take no address without a global route header"},
    {"namespace", &Options::in_namespace,
     "processes are in a network namespace, where AF_IB finds no listener"},
    {"no-umad", &Options::no_umad, "the management devices cannot be opened"},
    {"soft-roce", &Options::soft_roce, "RoCE devices are Soft-RoCE, with its vendor and its defects"},
    {"old-kernel", &Options::old_kernel, "the kernel does not copy pinned pages on fork"},
    {"no-dma-buf", &Options::no_dma_buf, "devices register no dma-buf"},
    {"peer-memory", &Options::peer_memory, "a peer-memory driver registers the stand-in GPUs' addresses"},
    {"bonded", &Options::bonded, "each RoCE port is a bond of two links"},
    {"host-routes", &Options::host_routes, "Ethernet ports have /32 addresses, and routes chosen by source"},
    {"seed", &Options::seed, "seed of every random choice (1)", 0, UINT64_MAX},
    {"scramble", &Options::scramble, "the bytes of a write or a read land in random order"},
    {"lazy-writes", &Options::lazy_writes, "an iWARP write completes up to 2 ms before it lands"},
    {"latency-us", &Options::latency_us, "a request waits up to N microseconds before it is carried"},
    {"break", &Options::break_chance, "chance that a request breaks its connection"},
    {"max-breaks", &Options::max_breaks, "no more than N such breaks"},
    {"corrupt", &Options::corrupt, "the middle byte of the run's Nth payload between hosts arrives wrong", 1},
    {"corrupt-sizes", &Options::corrupt_sizes, "only payloads of so many bytes count for that", 1},
    {"retry-ms", &Options::retry_ms, "shortens the retries to a peer that cannot be reached to N ms"},
    {"flaps", &Options::flaps, "N times, a random port goes down and comes back"},
    {"flap-ms", &Options::flap_ms, "how long it stays down, and at most up (200)", 1},
    {"cm-lose", &Options::cm_lose, "chance that a connection message is lost"},
    {"cm-late", &Options::cm_late, "chance that one is up to 50 ms late"},
    {"cm-duplicate", &Options::cm_duplicate,
     "chance that a request, reject, establishment or disconnect repeats"},
    {"cm-timeout-ms", &Options::cm_timeout_ms,
     "wait for the answer to a lost message (200; or the driver's)"},
    {"block-resolve-ms", &Options::block_resolve_ms, "resolution times out for N ms from its first use"},
    {"block-route-ms", &Options::block_route_ms, "rdma_resolve_route blocks for N ms"},
    {"create-qp-ms", &Options::create_qp_ms, "ibv_create_qp takes N ms"},
    {"lose-rtu", &Options::lose_rtu, "the last message of each handshake is lost, and sent again after 4 s"},
    {"port-mapper-silent", &Options::port_mapper_silent, "on iWARP, rdma_connect blocks for 10 s"},
    {"drop-tcp", &Options::drop_tcp, "TCP calls to these ports of another host get no answer", 1, UINT16_MAX},
    {"device-qps", &Options::device_qps, "a device holds N queue pairs, for all its processes", 1, 1 << 24},
    {"qp-limit", &Options::qp_limit, "a process can hold N queue pairs"},
    {"memlock", &Options::memlock, "a process can pin N bytes", 0, UINT64_MAX},
    {"memlock-rlimit", &Options::memlock_rlimit, "ulimit -l is not hidden, and binds even root"},
    {"charge-queues", &Options::charge_queues, "queues count as pinned memory"},
    {"path-sl", &Options::path_sl, "each InfiniBand path has a service level of its own"},
    {"sa-paths", &Options::sa_paths, "path tables are padded to N records", 0, 40000},
    {"sa-busy", &Options::sa_busy, "a process's first N path queries are answered \"busy\""},
    {"sa-silent", &Options::sa_silent, "its next N are not answered"},
    {"timeout", &Options::timeout, "end the run after N seconds, with status 124"},
    {"counts", &Options::counts, "print each process's requests, doorbells and completions"},
    {"exact-bus", &Options::exact_bus, "a ConnectX traps each store to its doorbells, to check and count it"},
    {"no-leaks", &Options::no_leaks, "fail if a process ends without destroying its objects"},
    {"verbose", &Options::verbose, "tell of each fault, time-out and leak"},
};

[[noreturn]] void refuse(std::string_view argument, const std::string& problem) {
    fprintf(stderr, "sim: %.*s: %s\n", static_cast<int>(argument.size()), argument.data(), problem.c_str());
    exit(2);
}

std::string join(const auto& names) {
    std::string text;
    for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
    return text;
}

std::string profile_names() {
    std::vector<std::string_view> names;
    for (const Profile& profile : profiles()) names.push_back(profile.name);
    return join(names);
}

[[noreturn]] void print_help() {
    printf("test/sim/run [OPTION...] PROFILE COMMAND...\nProfiles: %s\n", profile_names().c_str());
    for (const Option& option : kOptions) {
        const std::string form =
            std::string(option.name) + std::array{"", "=N", "=P", "=FIRST-LAST"}[option.field.index()];
        printf("  --%-22s %s\n", form.c_str(), option.help);
    }
    for (const HostOption& option : host_options()) {
        printf("  --%-22s %s\n", (std::string(option.name) + "=" + option.form).c_str(), option.help);
    }
    printf("  --%-22s calls N to M of each process fail; or CALL:N, or a chance as in CALL:0.1\n%27s%s\n",
           "fail=CALL:N-M", "", join(kCallNames).c_str());
    const auto general = static_cast<size_t>(Rule::kWqeFormat);
    printf("Rules: %s\n", join(std::span(kRuleNames).first(general)).c_str());
    printf("Rules of ConnectX: %s\n", join(std::span(kRuleNames).subspan(general)).c_str());
    exit(0);
}

// A single number is a range too.
bool read_range(std::string_view text, uint64_t least, uint64_t most, Range& out) {
    const auto [first, last] = split(text, '-');
    return read_number(first, least, most, out.first) &&
           read_number(first == text ? first : last, out.first, most, out.last);
}

bool read_failure(std::string_view text, Options& options) {
    const auto [call, when] = split(text, ':');
    const auto* found = std::ranges::find(kCallNames, call);
    if (found == kCallNames.end()) return false;
    Failure& failure = options.failures[found - kCallNames.begin()];
    if (when.find('.') != std::string_view::npos) return read_number(when, 0.0, 1.0, failure.chance);
    return read_range(when, 1, UINT64_MAX, failure.calls);
}

void read_option(std::string_view argument, CommandLine& line) {
    Options& options = line.options;
    if (argument == "--help" || argument == "-h") print_help();
    const auto [name, value] = split(argument.substr(argument.starts_with("--") ? 2 : 0), '=');
    if (name == "fail") {
        if (read_failure(value, options)) return;
        refuse(argument, "allowed are CALL:N, CALL:N-M and CALL:CHANCE, for " + join(kCallNames));
    }
    if (const auto found = std::ranges::find(host_options(), name, &HostOption::name);
        found != host_options().end()) {
        line.adjustments.push_back({argument, &*found});
        return;
    }
    const Option* option = std::ranges::find(kOptions, name, &Option::name);
    if (option == std::end(kOptions)) refuse(argument, "no such option; see --help");
    if (const auto* flag = std::get_if<bool Options::*>(&option->field)) {
        if (argument.find('=') != std::string_view::npos) refuse(argument, "it takes no value");
        options.** flag = true;
    } else if (const auto* chance = std::get_if<double Options::*>(&option->field)) {
        if (!read_number(value, 0.0, 1.0, options.**chance))
            refuse(argument, "allowed is a chance from 0 to 1");
    } else if (const auto* range = std::get_if<Range Options::*>(&option->field)) {
        if (!read_range(value, option->least, option->most, options.**range))
            refuse(argument, "allowed is FIRST-LAST, up to " + std::to_string(option->most));
    } else if (!read_number(value, option->least, option->most,
                            options.*std::get<uint64_t Options::*>(option->field))) {
        refuse(argument,
               "allowed are " + std::to_string(option->least) + " to " + std::to_string(option->most));
    }
}

}  // namespace

CommandLine parse_command_line(std::span<char*>& arguments) {
    CommandLine line;
    for (; !arguments.empty() && arguments[0][0] == '-'; arguments = arguments.subspan(1)) {
        read_option(arguments[0], line);
    }
    if (arguments.size() < 2) refuse("usage", "test/sim/run [OPTION...] PROFILE COMMAND...; see --help");
    const auto profile = std::ranges::find(profiles(), arguments[0], &Profile::name);
    if (profile == profiles().end()) refuse(arguments[0], "the profiles are " + profile_names());
    line.options.profile = profile - profiles().begin();
    if (profile->imply) profile->imply(line.options);
    if (line.options.rails == 0) line.options.rails = 1;
    arguments = arguments.subspan(1);
    return line;
}

}  // namespace btl_rdma::sim
