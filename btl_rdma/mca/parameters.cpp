#include "btl_rdma/mca/parameters.hpp"

#include <array>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/verbs/parameter_range.hpp"

namespace btl_rdma {
namespace {

struct Text {
    const char* name;
    mca_base_var_info_lvl_t level;
    const char* initial;
    const char* help;
    char* value = nullptr;

    [[nodiscard]] std::string get() const { return value == nullptr ? "" : value; }
};

struct Number : ParameterRange {
    mca_base_var_info_lvl_t level;
    int initial;
    const char* help;
    int value = 0;

    [[nodiscard]] int get() const {
        if (holds(value)) return value;
        throw refusal(std::to_string(value));
    }
    [[nodiscard]] std::uint8_t get_byte() const { return static_cast<std::uint8_t>(get()); }
};

struct Switch {
    const char* name;
    mca_base_var_info_lvl_t level;
    bool initial;
    const char* help;
    bool value = false;
};

Text if_include{
    "if_include", OPAL_INFO_LVL_1, "",
    "Use only these ports: a comma-separated list of devices (mlx5_0), device:port pairs (mlx5_0:1), "
    "network interfaces (eth1) or subnets (10.1.0.0/16)"};
Text if_exclude{"if_exclude", OPAL_INFO_LVL_1, "",
                "Use all ports but these; the same forms as btl_rdma_if_include"};
Text cpc_include{
    "cpc_include", OPAL_INFO_LVL_4, "",
    "Use only these connectors: some of oob, ibcm and rdmacm. Naming oob also allows it on RoCE"};
Text cpc_exclude{"cpc_exclude", OPAL_INFO_LVL_4, "",
                 "Use all connectors but these: some of oob, ibcm and rdmacm"};
Text oob_if_include{"oob_if_include", OPAL_INFO_LVL_4, "",
                    "Network interfaces or subnets for the TCP side channel of the oob connector"};
Text port_range{"port_range", OPAL_INFO_LVL_4, "",
                "FIRST-LAST: the port numbers that the connectors may listen on"};
Text pkey{"pkey", OPAL_INFO_LVL_4, "",
          "The InfiniBand partition key, by value (0x8001). By default each port's first is used"};
Text atomics{
    "atomics", OPAL_INFO_LVL_5, "auto",
    "auto: a host with one device that has atomics uses them. emulated: the target's processor does them, "
    "which also survives link faults"};
const std::array texts{&if_include,     &if_exclude, &cpc_include, &cpc_exclude,
                       &oob_if_include, &port_range, &pkey,        &atomics};

Number gid_index{kGidIndex, OPAL_INFO_LVL_4, -1,
                 "The entry of the GID table to use; -1 chooses it by type and address"};
Number service_level{kServiceLevel, OPAL_INFO_LVL_4, 0, "The InfiniBand service level, 0 to 15"};
Number traffic_class{
    kTrafficClass, OPAL_INFO_LVL_4, 0,
    "The traffic class (IP type of service; DSCP times 4) of RoCE, iWARP and routed InfiniBand, 0 to 255"};
Number retry_count{kRetryCount, OPAL_INFO_LVL_5, ConnectSettings{}.retry_count,
                   "How often the device resends a packet before the connection counts as broken, 0 to 7"};
Number ack_timeout{
    kAckTimeout, OPAL_INFO_LVL_5, ConnectSettings{}.ack_timeout,
    "The device resends a packet after 4.096 microseconds times 2 to this power, 0 (never) to 31"};
Number recovery_timeout{kRecoveryTimeout, OPAL_INFO_LVL_3, 60,
                        "Seconds to keep trying to make or repair a connection before the job is ended"};
Number max_connections{
    kMaxConnections, OPAL_INFO_LVL_5, 0,
    "Above this many queue pairs a process closes its longest-idle connection; 0 for no limit"};
const std::array numbers{&gid_index,   &service_level,    &traffic_class,  &retry_count,
                         &ack_timeout, &recovery_timeout, &max_connections};

Switch loopback{
    "loopback", OPAL_INFO_LVL_4, true,
    "Whether ranks of one host may reach each other through an Ethernet port. Switch it off for cards "
    "that cannot loop back"};
Switch userfaultfd{
    "userfaultfd", OPAL_INFO_LVL_6, true,
    "Whether the registration cache also asks the kernel to report unmapping by raw system calls"};
const std::array switches{&loopback, &userfaultfd};

template <class Parameter>
void register_one(Parameter& parameter, mca_base_var_type_t type) {
    mca_base_component_var_register(&mca_btl_rdma_component.btl_version, parameter.name, parameter.help, type,
                                    nullptr, 0, static_cast<mca_base_var_flag_t>(0), parameter.level,
                                    MCA_BASE_VAR_SCOPE_READONLY, static_cast<void*>(&parameter.value));
}

bool read_emulate_atomics() {
    const std::string way = join_names(split_names(atomics.get()));
    if (way != "auto" && way != "emulated")
        throw ParameterError(atomics.name, atomics.get(), "auto or emulated");
    return way == "emulated";
}

void check_size(const char* name, std::size_t value, std::size_t least, std::size_t most) {
    if (value >= least && value <= most) return;
    throw ParameterError(name, std::to_string(value), std::to_string(least) + " to " + std::to_string(most));
}

void check_standard_sizes() {
    constexpr std::size_t kLargestHeader = 128;  // of ob1, with a remote key
    check_size("eager_limit", module.btl_eager_limit, kLargestHeader, kMaxMessageBytes);
    check_size("rndv_eager_limit", module.btl_rndv_eager_limit, 0, kMaxMessageBytes - kLargestHeader);
    check_size("max_send_size", module.btl_max_send_size, kLargestHeader, kMaxMessageBytes);
    check_size("rdma_pipeline_frag_size", module.btl_rdma_pipeline_frag_size, 1, SIZE_MAX);
}

}  // namespace

void register_parameters() {
    for (Text* text : texts) {
        text->value = const_cast<char*>(text->initial);  // Open MPI puts a copy in its place
        register_one(*text, MCA_BASE_VAR_TYPE_STRING);
    }
    for (Number* number : numbers) {
        number->value = number->initial;
        register_one(*number, MCA_BASE_VAR_TYPE_INT);
    }
    for (Switch* one : switches) {
        one->value = one->initial;
        register_one(*one, MCA_BASE_VAR_TYPE_BOOL);
    }
    mca_btl_base_param_register(&mca_btl_rdma_component.btl_version, &module);
}

Settings read_parameters() {
    Settings settings;
    settings.discovery.if_include = if_include.get();
    settings.discovery.if_exclude = if_exclude.get();
    if (gid_index.get() >= 0) settings.discovery.gid_index = gid_index.get();
    settings.discovery.pkey = parse_pkey(pkey.get());
    settings.memory.watch_with_userfaultfd = userfaultfd.value;
    settings.transport.max_connections = static_cast<std::uint32_t>(max_connections.get());
    settings.transport.emulate_atomics = read_emulate_atomics();

    ConnectSettings& connect = settings.transport.connect;
    connect.cpc_include = cpc_include.get();
    connect.cpc_exclude = cpc_exclude.get();
    connect.oob_if_include = oob_if_include.get();
    connect.port_range = port_range.get();
    connect.retry_count = retry_count.get_byte();
    connect.ack_timeout = ack_timeout.get_byte();
    connect.service_level = service_level.get_byte();
    connect.traffic_class = traffic_class.get_byte();
    connect.loopback = loopback.value;
    connect.timeout = std::chrono::seconds(recovery_timeout.get());
    validate(connect);
    check_standard_sizes();
    return settings;
}

bool has_default_value(const char* name) {
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    const int index = mca_base_var_find("opal", "btl", "rdma", name);
    if (index >= 0) mca_base_var_get_value(index, nullptr, &source, nullptr);
    return source == MCA_BASE_VAR_SOURCE_DEFAULT;
}

}  // namespace btl_rdma
