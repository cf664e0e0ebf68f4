// supervisor LIBRARY [OPTION...] PROFILE COMMAND...   is a run; test/sim/run starts it.
// supervisor --port HOST DEVICE:PORT up|down          acts on the run that it is part of.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "test/sim/core/queues.hpp"
#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

namespace fs = std::filesystem;

void write_attribute(const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
}

void write_sysfs(const fs::path& directory, const Port& port) {
    const Device& device = *port.device;
    const fs::path root =
        directory / ("n" + std::to_string(device.host + 1)) / "class/infiniband" / device.name;
    write_attribute(root / "device/numa_node", "-1");
    if (device.link != Link::kRoce) return;
    const fs::path attributes = root / "ports" / std::to_string(port.number) / "gid_attrs";
    for (int index = 0; index < kGidTableLength; ++index) {
        const Gid& gid = port.gids[index];
        if (!gid.valid) continue;
        write_attribute(attributes / "types" / std::to_string(index),
                        gid.type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
        write_attribute(attributes / "ndevs" / std::to_string(index), port.interface);
    }
}

std::string set_up(const Options& options) {
    std::string directory = fs::temp_directory_path() / "sim.XXXXXX";
    if (directory.size() >= sizeof Fabric::directory) die("%s: the path is too long", directory.c_str());
    if (!mkdtemp(directory.data())) die("%s: %m", directory.c_str());
    create_fabric(directory.c_str(), options);
    for (const Port& port : all_ports()) write_sysfs(directory, port);
    fs::create_directory(directory + "/tmp");
    setenv("TMPDIR", (directory + "/tmp").c_str(), 1);
    setenv(kDirectoryVariable, directory.c_str(), 1);
    setenv(kHostVariable, "n1", 1);
    setenv("BTL_RDMA_SIM_HOSTS", std::to_string(options.hosts).c_str(), 1);
    return directory;
}

int switch_port(std::span<char*> arguments) {
    const std::string_view state = arguments.size() == 3 ? arguments[2] : "";
    if (state != "up" && state != "down") die("usage: switch-port HOST DEVICE:PORT up|down");
    for (Port& port : all_ports()) {
        const std::string name = std::string(port.device->name) + ":" + std::to_string(port.number);
        if (port.device->host != parse_host(arguments[0]) || name != arguments[1]) continue;
        const Guard guard;
        set_port_state(port, state == "up");
        return 0;
    }
    die("there is no port %s on %s", arguments[1], arguments[0]);
}

}  // namespace
}  // namespace btl_rdma::sim

int main(int count, char** words) {
    using namespace btl_rdma::sim;
    if (count < 2) die("start this with test/sim/run");
    std::span<char*> arguments(words + 2, words + count);
    if (words[1] == std::string_view("--port")) return switch_port(arguments);
    const std::string directory = set_up(parse_command_line(arguments));
    const int status = supervise(arguments.data(), words[1]);
    std::error_code ignored;
    std::filesystem::remove_all(directory, ignored);
    return status;
}
