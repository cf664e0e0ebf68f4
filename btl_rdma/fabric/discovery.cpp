#include "btl_rdma/fabric/discovery.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "btl_rdma/fabric/host/locality.hpp"
#include "btl_rdma/fabric/host/sysfs.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/fabric/port_choice.hpp"
#include "btl_rdma/verbs/pipe_signal.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

using Devices = std::vector<std::unique_ptr<Device>>;

std::unique_ptr<Device> open_device(ibv_device* handle) {
    auto device = std::make_unique<Device>();
    device->name = ibv_get_device_name(handle);
    device->context.reset(checked(ibv_open_device(handle), "cannot open the device"));
    check(ibv_query_device(device->context.get(), &device->limits), "cannot query the device");
    device->domain.reset(checked(ibv_alloc_pd(device->context.get()), "cannot make a protection domain"));
    device->capabilities = capabilities_of(handle->transport_type, device->limits);
    if (device->capabilities.post_raises_sigpipe) shield_posts_from_pipe_signal(*device->context);
    device->numa_node = read_number(std::string(handle->ibdev_path) + "/device/numa_node").value_or(-1);
    return device;
}

Devices::iterator find_device(Devices& devices, const std::string& name) {
    return std::find_if(devices.begin(), devices.end(),
                        [&](const auto& device) { return device && device->name == name; });
}

// Older kernels let a fork cut the parent off from the providers' queues, unless the library is told to
// protect them. That must happen before the first registration; if another library was faster, nothing helps.
void protect_from_fork() {
#if BTL_RDMA_HAVE_FORK_STATUS
    if (ibv_is_fork_initialized() != IBV_FORK_DISABLED) return;
#endif
    ibv_fork_init();
}

// A device that is not opened shows its ports only in sysfs.
void skip_unopened(const ibv_device& handle, const std::string& name, const std::string& reason,
                   std::vector<SkippedPort>& skipped) {
    const auto has_port = [&](int number) {
        return access((std::string(handle.ibdev_path) + "/ports/" + std::to_string(number)).c_str(), F_OK) ==
               0;
    };
    for (int number = 1; number == 1 || has_port(number); ++number)
        skipped.push_back({name + ":" + std::to_string(number), SkipCause::kFiltered, reason});
}

// The devices are sorted by name, because the library's order differs from boot to boot.
Devices open_allowed(const PortFilter& filter, std::vector<SkippedPort>& skipped) {
    protect_from_fork();
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count));
    Devices devices;
    if (!list || count == 0) {
        skipped.push_back({"all devices", SkipCause::kNoDevice, "this host has no RDMA device"});
        return devices;
    }
    const std::span handles(list.get(), count);
    std::vector<std::string> names;
    for (ibv_device* handle : handles) names.emplace_back(ibv_get_device_name(handle));
    for (ibv_device* handle : handles) {
        const std::string name = ibv_get_device_name(handle);
        try {
            filter.rules_out(name, names) ? skip_unopened(*handle, name, filter.reason(), skipped)
                                          : devices.push_back(open_device(handle));
        } catch (const Error& error) {
            skipped.push_back({name, SkipCause::kCannotOpen, error.what()});
        }
    }
    std::ranges::sort(devices, {}, [](const auto& device) { return device->name; });
    return devices;
}

void sort_best_first(std::vector<Port>& ports) {
    std::vector<int> nodes(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i) nodes[i] = ports[i].device->numa_node;
    const std::vector<std::uint8_t> distances = distances_from_here(nodes);
    std::uint32_t fastest = 0;
    for (std::size_t i = 0; i < ports.size(); ++i) {
        ports[i].distance = ports[i].device->distance = distances[i];
        if (ports[i].is_up) fastest = std::max(fastest, ports[i].megabits_per_second);
    }
    std::ranges::stable_sort(ports, {}, [&](const Port& port) {
        return std::tuple(!port.is_up, speed_class(port.megabits_per_second, fastest), port.distance,
                          -std::int64_t{port.megabits_per_second}, port.kind);
    });
}

// Numbers the port, and moves its device from `spare` into the fabric.
void adopt(Fabric& fabric, Port port, Devices& spare) {
    const auto device = find_device(spare, port.device_name);
    const bool is_new_device = device != spare.end();
    if (fabric.ports.size() == kMaxPorts || (is_new_device && fabric.devices.size() == kMaxDevices)) {
        fabric.skipped.push_back({port.name(), SkipCause::kTooMany,
                                  "only the best " + std::to_string(kMaxDevices) + " devices and " +
                                      std::to_string(kMaxPorts) + " ports are used"});
        return;
    }
    if (is_new_device) {
        port.device->index = fabric.devices.size();
        fabric.devices.push_back(std::move(*device));
    }
    port.device_index = port.device->index;
    port.index = fabric.ports.size();
    fabric.ports.push_back(std::move(port));
}

}  // namespace

Devices open_devices(std::vector<SkippedPort>& skipped) { return open_allowed(PortFilter("", ""), skipped); }

std::optional<std::uint16_t> parse_pkey(const std::string& text) {
    const std::vector<std::string> words = split_names(text);
    if (words.empty()) return std::nullopt;
    char* end = nullptr;
    const unsigned long value = std::strtoul(words.front().c_str(), &end, 0);
    if (words.size() != 1 || *end != '\0' || value > UINT16_MAX ||
        partition_of(static_cast<std::uint16_t>(value)) == 0) {
        throw ParameterError("pkey", text, "a partition key from 0x0001 to 0xffff");
    }
    return static_cast<std::uint16_t>(value);
}

Fabric discover(const DiscoverySettings& settings) {
    const PortFilter filter(settings.if_include, settings.if_exclude);
    Fabric fabric;
    Devices devices = open_allowed(filter, fabric.skipped);
    if (devices.empty()) return fabric;

    std::vector<PortFacts> all_facts;
    for (const auto& device : devices) {
        device->allows_direct_path = settings.allows_direct_path;
        for (PortFacts& facts : query_ports(*device, settings.pkey || !filter.empty()))
            all_facts.push_back(std::move(facts));
    }
    const std::vector<NetworkInterface> interfaces = list_interfaces();
    std::vector<std::string> closed;
    closed.reserve(fabric.skipped.size());
    for (const SkippedPort& device : fabric.skipped)
        closed.push_back(device.name.substr(0, device.name.find(':')));
    if (auto warning = filter.check_names(all_facts, closed, interfaces)) fabric.warnings.push_back(*warning);

    std::vector<PortFacts> admitted;
    std::vector<Port> usable;
    for (const PortFacts& facts : all_facts) {
        std::vector<PortAddress> addresses = addresses_of(facts, interfaces, std::nullopt);
        const bool is_admitted = filter.admit(facts, interfaces, addresses);
        if (is_admitted) admitted.push_back(facts);
        std::variant<Port, SkippedPort> choice = choose_port(facts, interfaces, filter, settings);
        Port* port = std::get_if<Port>(&choice);
        const std::optional<SkippedPort> inactive = facts.kind ? why_inactive(facts) : std::nullopt;
        if (inactive && is_admitted) fabric.down.push_back(*inactive);
        if (inactive || port == nullptr)
            fabric.skipped.push_back(inactive ? *inactive : std::get<SkippedPort>(choice));
        if (port != nullptr) {
            port->device = find_device(devices, facts.device_name)->get();
            usable.push_back(std::move(*port));
        }
    }
    check_table_settings(admitted, settings);

    sort_best_first(usable);
    for (Port& port : usable) {
        // A port that is down is kept only beside one that works, and has been reported already.
        if (!port.is_up) {
            if (!fabric.ports.empty()) adopt(fabric, std::move(port), devices);
        } else if (const auto objection = settings.objection ? settings.objection(port) : std::nullopt) {
            fabric.skipped.push_back({port.name(), SkipCause::kNoConnector, *objection});
            fabric.warnings.push_back(port.name() + " is not used; " + *objection);
        } else {
            adopt(fabric, std::move(port), devices);
        }
    }
    return fabric;
}

}  // namespace btl_rdma
