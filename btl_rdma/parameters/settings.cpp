#include "btl_rdma/parameters/settings.hpp"

#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma {
namespace {

bool emulates_atomics(const std::string& text) {
    const std::string way = join_names(split_names(text));
    if (way != "auto" && way != "emulated") throw ParameterError("atomics", text, "auto or emulated");
    return way == "emulated";
}

// Those who take it for a switch mean auto and off.
GpuMode parse_gpu_mode(const std::string& text) {
    const std::string mode = join_names(split_names(text));
    if (mode == "auto") return GpuMode::kAuto;
    if (mode == "staged") return GpuMode::kStaged;
    if (const std::optional<bool> is_on = parse_truth(mode)) return *is_on ? GpuMode::kAuto : GpuMode::kOff;
    throw ParameterError("gpu", text, "auto, staged or off");
}

ConnectSettings make_connect_settings(const ParameterValues& values) {
    ConnectSettings connect;
    connect.cpc_include = values.text("cpc_include");
    connect.cpc_exclude = values.text("cpc_exclude");
    connect.oob_if_include = values.text("oob_if_include");
    connect.port_range = values.text("port_range");
    connect.retry_count = static_cast<std::uint8_t>(values.number("retry_count"));
    connect.ack_timeout = static_cast<std::uint8_t>(values.number("ack_timeout"));
    connect.service_level = static_cast<std::uint8_t>(values.number("service_level"));
    connect.traffic_class = static_cast<std::uint8_t>(values.number("traffic_class"));
    connect.loopback = values.truth("loopback");
    connect.timeout = std::chrono::seconds(values.number("recovery_timeout"));
    validate(connect);
    return connect;
}

}  // namespace

Settings make_settings(const ParameterValues& values) {
    if (!values.error().empty()) throw Error(values.error());
    Settings settings;
    settings.discovery.if_include = values.text("if_include");
    settings.discovery.if_exclude = values.text("if_exclude");
    if (const std::int64_t index = values.number("gid_index"); index >= 0)
        settings.discovery.gid_index = static_cast<int>(index);
    settings.discovery.pkey = parse_pkey(values.text("pkey"));
    settings.discovery.allows_direct_path = values.truth("direct");
    settings.memory.watch_with_userfaultfd = values.truth("userfaultfd");
    settings.memory.gpu.mode = parse_gpu_mode(values.text("gpu"));
    if (const std::int64_t limit = values.number("gpu_limit"); limit != 0) settings.memory.gpu.limit = limit;
    settings.transport.max_connections = static_cast<std::uint32_t>(values.number("max_connections"));
    settings.transport.emulate_atomics = emulates_atomics(values.text("atomics"));
    settings.transport.connect = make_connect_settings(values);
    return settings;
}

}  // namespace btl_rdma
