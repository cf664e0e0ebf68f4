#include "test/sim/supervisor/adjustments.hpp"

#include <algorithm>
#include <cstdio>
#include <string>

#include "test/sim/core/links.hpp"
#include "test/sim/supervisor/words.hpp"

namespace btl_rdma::sim {
namespace {

bool on_every_host(std::string_view name, const auto& change) {
    for (int host = 0; host < static_cast<int>(options().hosts); ++host) {
        Device* device = find_device(host, name);
        if (!device) return false;
        change(*device);
    }
    return true;
}

bool set_speed(std::string_view value) {
    const auto [name, number] = split(value, ':');
    uint32_t gigabits = 0;
    return read_number(number, 1U, UINT32_MAX, gigabits) &&
           std::ranges::count(kSpeeds, gigabits, &Speed::gigabits) != 0 &&
           on_every_host(name, [&](Device& device) { device.gigabits = gigabits; });
}

bool slow_down(std::string_view value) {
    const auto [host, rest] = split(value, ':');
    const auto [name, number] = split(rest, ':');
    Device* device = find_device(parse_host(std::string(host).c_str()), name);
    return device && read_number(number, 1U, UINT32_MAX, device->slowed_to);
}

bool set_numa_node(std::string_view value) {
    const auto [name, number] = split(value, ':');
    int node = 0;
    fabric().options.two_sockets = true;
    return read_number(number, 0, 1, node) &&
           on_every_host(name, [&](Device& device) { device.numa_node = node; });
}

bool start_down(std::string_view value) {
    const auto [host, name] = split(value, ':');
    Port* port = find_port(parse_host(std::string(host).c_str()), name);
    if (!port) return false;
    port->up = false;
    if (port->device->link == Link::kInfiniband) port->lid = 0;
    return true;
}

bool break_device(std::string_view name) {
    return on_every_host(name, [](Device& device) { device.broken = true; });
}

constexpr HostOption kHostOptions[] = {
    {"speed", "DEVICE:GBITS", "its links carry 1, 10, 25, 40, 50, 56, 100, 200, 400 or 800 Gbit/s",
     set_speed},
    {"slow", "HOST:DEVICE:GBITS", "its links carry only so much, and still report their full speed",
     slow_down},
    {"numa", "DEVICE:NODE", "hosts have two sockets, and the device is on node 0 or 1", set_numa_node},
    {"down", "HOST:DEVICE:PORT", "the port is down at the start", start_down},
    {"broken-device", "DEVICE", "it opens, but can make no completion queue", break_device},
};

}  // namespace

std::span<const HostOption> host_options() { return kHostOptions; }

bool adjust_hosts(std::span<const Adjustment> adjustments) {
    return std::ranges::all_of(adjustments, [](const Adjustment& adjustment) {
        const HostOption& option = *adjustment.option;
        if (option.apply(split(adjustment.argument, '=').second)) return true;
        fprintf(stderr, "sim: %s: allowed is %s, of this profile: %s\n",
                std::string(adjustment.argument).c_str(), option.form, option.help);
        return false;
    });
}

}  // namespace btl_rdma::sim
