#include "btl_rdma/parameters/table.hpp"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <vector>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/text.hpp"
#include "btl_rdma/transport/wire/frag_format.hpp"
#include "connect/settings.hpp"

namespace btl_rdma {
namespace {

constexpr std::int64_t kLargestHeader = 128;  // of ob1, with a remote key
constexpr std::int64_t kLargestMessage = kMaxMessageBytes;

constexpr NamedNumber kAutoIsMinusOne[]{{"auto", -1}};
constexpr NamedNumber kAutoIsZero[]{{"auto", 0}};
constexpr NamedNumber kNoneIsZero[]{{"none", 0}, {"off", 0}};
constexpr NamedNumber kNeverIsZero[]{{"never", 0}, {"infinite", 0}, {"none", 0}, {"off", 0}};
constexpr NamedNumber kUnlimitedIsZero[]{{"unlimited", 0}, {"none", 0}, {"off", 0}};
constexpr NamedNumber kUnlimitedSize[]{{"unlimited", kNoLimit}, {"-1", kNoLimit}};
constexpr NamedNumber kAutoOrUnlimited[]{{"auto", 0}, {"unlimited", kNoLimit}, {"-1", kNoLimit}};

// The names of the DSCP code points (RFC 2474, 2597 and 3246). A DSCP is the upper six bits of the traffic
// class.
constexpr NamedNumber kCodePoints[]{{"be", 0},        {"cs0", 0},       {"cs1", 8 * 4},   {"cs2", 16 * 4},
                                    {"cs3", 24 * 4},  {"cs4", 32 * 4},  {"cs5", 40 * 4},  {"cs6", 48 * 4},
                                    {"cs7", 56 * 4},  {"af11", 10 * 4}, {"af12", 12 * 4}, {"af13", 14 * 4},
                                    {"af21", 18 * 4}, {"af22", 20 * 4}, {"af23", 22 * 4}, {"af31", 26 * 4},
                                    {"af32", 28 * 4}, {"af33", 30 * 4}, {"af41", 34 * 4}, {"af42", 36 * 4},
                                    {"af43", 38 * 4}, {"ef", 46 * 4}};

Parameter truth(const char* name, int level, bool initial, const char* help) {
    return {name, ParameterType::kTruth, {}, initial, level, help};
}

Parameter number(const char* name, int level, std::int64_t initial, NumberFormat format, const char* help) {
    return {name, ParameterType::kNumber, format, initial, level, help};
}

Parameter words(const char* name, int level, const char* initial, const char* help) {
    return {name, ParameterType::kWords, {}, std::string(initial), level, help};
}

Parameter path(const char* name, int level, const char* help) {
    return {name, ParameterType::kPath, {}, std::string(), level, help};
}

NumberFormat count(std::int64_t least, std::int64_t most, std::span<const NamedNumber> names = {}) {
    return {Quantity::kCount, least, most, names};
}

std::vector<Parameter> own_parameters() {
    const ConnectSettings connect;
    return {
        truth("required", 1, false,
              "Whether to end the job, and not fall back to TCP, if a host has no usable port or cannot "
              "reach a peer, or if Open MPI chooses a PML that does not use the plugin"),
        truth("summary", 1, false,
              "Whether rank 0 prints, at the job's end, what carried the traffic and what went wrong"),
        truth("report", 1, false, "Whether each rank prints, at its end, what it moved over which port"),
        path("report_dir", 2,
             "A directory in which each rank leaves that report as JSON, also when an error ends the job"),
        truth("syslog", 2, false, "Whether faults also go to the system log, once for each host"),
        path("metrics_dir", 2,
             "A directory in which each host keeps the job's counters in Prometheus's text format"),
        number("metrics_interval", 3, 15, {Quantity::kSeconds, 1, 300},
               "How often those counters are brought up to date"),
        words(
            "if_include", 1, "",
            "Use only these ports: a comma-separated list of devices (mlx5_0), device:port pairs (mlx5_0:1), "
            "network interfaces (eth1) or subnets (10.1.0.0/16)"),
        words("if_exclude", 1, "", "Use all ports but these; the same forms as btl_rdma_if_include"),
        number("gid_index", 4, -1, count(-1, 255, kAutoIsMinusOne),
               "The entry of the GID table to use; -1 chooses it by type and address"),
        words("pkey", 4, "",
              "The InfiniBand partition key, by value (0x8001). By default each port's first is used"),
        number("service_level", 4, connect.service_level, count(0, 15), "The InfiniBand service level"),
        number("traffic_class", 4, connect.traffic_class, count(0, 255, kCodePoints),
               "The traffic class (IP type of service) of RoCE, iWARP and routed InfiniBand: DSCP times 4, "
               "or the name of a DSCP such as CS3, AF31 or EF"),
        truth("loopback", 4, connect.loopback,
              "Whether ranks of one host may reach each other through an Ethernet port. Switch it off for "
              "adapters that cannot loop back"),
        words("cpc_include", 4, "",
              "Use only these connectors: some of oob, ibcm and rdmacm. Naming oob also allows it on RoCE"),
        words("cpc_exclude", 4, "", "Use all connectors but these: some of oob, ibcm and rdmacm"),
        words("oob_if_include", 4, "",
              "Network interfaces or subnets for the TCP side channel of the oob connector"),
        words("port_range", 4, "", "FIRST-LAST: the port numbers that the connectors may listen on"),
        number("ack_timeout", 5, connect.ack_timeout, count(0, 31, kNeverIsZero),
               "The device resends a packet after 4.096 microseconds times 2 to this power; 0 for never"),
        number("retry_count", 5, connect.retry_count, count(0, 7, kNoneIsZero),
               "How often the device resends a packet before the connection counts as broken"),
        number("recovery_timeout", 3, connect.timeout.count(), {Quantity::kSeconds, 1, 1000000},
               "How long to keep trying to make or repair a connection before the job is ended, such as 90s, "
               "5m or 1h"),
        number("max_connections", 5, 0, count(0, 1000000, kUnlimitedIsZero),
               "Above this many queue pairs a process closes its longest-idle connection; 0 for its share of "
               "each device's"),
        words(
            "atomics", 5, "auto",
            "auto: a host with one adapter that has atomics uses them. emulated: the target's processor does "
            "them, which also survives link faults"),
        truth("direct", 5, true,
              "Whether the plugin writes the queues of an mlx5 adapter itself, which is faster than going "
              "through libibverbs"),
        words(
            "gpu", 3, "auto",
            "auto: adapters reach GPU memory directly where they can. staged: it always goes through pinned "
            "host buffers. off: it is only copied, and can be no window"),
        number("gpu_limit", 5, 0, {Quantity::kBytes, 0, kNoLimit, kAutoOrUnlimited},
               "The most memory of each GPU that a process registers; 0 for its share of half the GPU's BAR"),
        truth("userfaultfd", 6, true,
              "Whether the registration cache also asks the kernel to report unmapping by raw system calls"),
    };
}

Parameter size(const char* name, std::int64_t least = 0, std::int64_t most = kNoLimit) {
    return {name, ParameterType::kNumber, {Quantity::kBytes, least, most, kUnlimitedSize}};
}

std::vector<Parameter> standard_parameters() {
    return {
        size("eager_limit", kLargestHeader, kLargestMessage),
        size("rndv_eager_limit", 0, kLargestMessage - kLargestHeader),
        size("max_send_size", kLargestHeader, kLargestMessage),
        {"flags", ParameterType::kWords},
        size("rdma_pipeline_frag_size", 1),
        size("rdma_pipeline_send_length"),
        size("min_rdma_pipeline_size"),
        {"exclusivity", ParameterType::kNumber, count(0, UINT32_MAX)},
        {"latency", ParameterType::kNumber, {Quantity::kMicroseconds, 0, UINT32_MAX, kAutoIsZero}},
        {"bandwidth", ParameterType::kNumber, {Quantity::kMegabitsPerSecond, 0, UINT32_MAX, kAutoIsZero}},
        {"atomic_flags", ParameterType::kWords},
        size("get_limit"),
        size("put_limit"),
        size("get_alignment"),
        size("put_alignment"),
        // Which of these exist depends on the series of Open MPI, and on its support for GPUs.
        size("cuda_eager_limit"),
        size("cuda_rdma_limit"),
        size("cuda_max_send_size"),
        size("accelerator_eager_limit"),
        size("accelerator_rdma_limit"),
        size("accelerator_max_send_size"),
    };
}

}  // namespace

std::span<const Parameter> parameter_table() {
    // Never destroyed, since a program may still use MPI from an exit handler.
    static const auto* const table = [] {
        std::vector<Parameter> all = own_parameters();
        std::ranges::move(standard_parameters(), std::back_inserter(all));
        return new std::vector(std::move(all));
    }();
    return *table;
}

const Parameter* find_parameter(std::string_view name) {
    const std::span<const Parameter> table = parameter_table();
    const auto found = std::ranges::find_if(table, [&](const Parameter& each) { return each.name == name; });
    return found == table.end() ? nullptr : &*found;
}

std::string Parameter::allowed() const {
    if (type == ParameterType::kTruth) return "true or false";
    return type == ParameterType::kNumber ? format.range() : "";
}

std::optional<ParameterValue> Parameter::parse(std::string_view text) const {
    // A directory may be called anything.
    if (type == ParameterType::kPath) return std::string(unquoted(text));
    const std::string_view bare = without_comment(text);
    if (bare.empty() || lower_case(std::string(bare)) == "default") return std::nullopt;
    if (type == ParameterType::kTruth) {
        if (const std::optional<bool> value = parse_truth(bare)) return *value;
        throw ParameterError(name, printable(unquoted(text)), kTruthValues);
    }
    if (type == ParameterType::kNumber) {
        if (const std::optional<std::int64_t> value = format.parse(bare)) return *value;
        throw ParameterError(name, printable(unquoted(text)), format.allowed_in_place_of(bare));
    }
    // Each item of a list may have its own quotes.
    std::string list(bare);
    std::erase_if(list, [](char letter) { return letter == '"' || letter == '\''; });
    std::ranges::replace_if(
        list, [](unsigned char letter) { return std::isspace(letter) != 0; }, ' ');
    return printable(list);
}

std::string to_string(const ParameterValue& value) {
    if (const bool* truth = std::get_if<bool>(&value)) return *truth ? "true" : "false";
    if (const std::int64_t* number = std::get_if<std::int64_t>(&value)) return std::to_string(*number);
    return std::get<std::string>(value);
}

}  // namespace btl_rdma
