// The commands that act on a run from within it.
#include <cstdio>

#include "test/sim/core/changes.hpp"
#include "test/sim/core/counts.hpp"
#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

using Arguments = std::span<char*>;

Port& named_port(Arguments arguments) {
    Port* port = find_port(parse_host(arguments[0]), arguments[1]);
    if (!port) die("there is no port %s on %s", arguments[1], arguments[0]);
    return *port;
}

void switch_port(Arguments arguments) {
    const std::string_view state = arguments.size() == 3 ? arguments[2] : "";
    if (state != "up" && state != "down") die("usage: switch-port HOST DEVICE:PORT up|down");
    Port& port = named_port(arguments);
    const Guard guard;
    set_port_state(port, state == "up");
}

void change_port(Arguments arguments) {
    const std::string_view what = arguments.size() == 3 ? arguments[2] : "";
    void (*change)(Port&) = what == "lid"    ? change_lid
                            : what == "gid"  ? move_gids
                            : what == "pkey" ? move_pkeys
                            : what == "sm"   ? change_manager
                                             : nullptr;
    if (!change) die("usage: change-port HOST DEVICE:PORT lid|gid|pkey|sm");
    Port& port = named_port(arguments);
    if (is_ethernet(port) && (what != "gid" || port.device->link != Link::kRoce)) {
        die("%s has no %s to change", arguments[1], arguments[2]);
    }
    const Guard guard;
    change(port);
    write_sysfs(port);
}

void remove_named_device(Arguments arguments) {
    if (arguments.size() != 2) die("usage: remove-device HOST DEVICE");
    Device* device = find_device(parse_host(arguments[0]), arguments[1]);
    if (!device) die("there is no device %s on %s", arguments[1], arguments[0]);
    const Guard guard;
    remove_device(*device);
}

class JsonObject {
  public:
    JsonObject& add(const std::string& name, const std::string& value) {
        members_ += (members_.empty() ? "\"" : ", \"") + name + "\": " + value;
        return *this;
    }
    JsonObject& add_counts(const auto& subject) {
        for (const auto& [name, count] : named_counts(subject)) add(name, std::to_string(count));
        return *this;
    }
    [[nodiscard]] std::string text() const { return "{" + members_ + "}"; }

  private:
    std::string members_;
};

std::string counts_of_host(int host) {
    JsonObject ports;
    JsonObject devices;
    for (const Port& port : ports_of(host)) {
        JsonObject counts;
        counts.add_counts(port);
        if (port.bonded) counts.add_counts(port.members);
        ports.add(port.device->name + (":" + std::to_string(port.number)), counts.text());
    }
    for (const Device& device : devices_of(host))
        devices.add(device.name, JsonObject().add_counts(device).text());
    return JsonObject()
        .add("ports", ports.text())
        .add("devices", devices.text())
        .add_counts(fabric().hosts[host])
        .text();
}

std::string all_counts() {
    const Guard guard;
    JsonObject hosts;
    for (int host = 0; host < static_cast<int>(options().hosts); ++host) {
        hosts.add("n" + std::to_string(host + 1), counts_of_host(host));
    }
    return JsonObject().add("hosts", hosts.text()).add_counts(fabric()).text();
}

void fabric_counts(Arguments arguments) {
    if (!arguments.empty()) die("usage: fabric-counts");
    puts(all_counts().c_str());
}

}  // namespace

void run_command(std::string_view name, Arguments arguments) {
    if (name == "switch-port") return switch_port(arguments);
    if (name == "change-port") return change_port(arguments);
    if (name == "remove-device") return remove_named_device(arguments);
    if (name == "fabric-counts") return fabric_counts(arguments);
    die("there is no command %s", std::string(name).c_str());
}

}  // namespace btl_rdma::sim
