// The part of sysfs that each simulated host has.
#include <filesystem>
#include <fstream>

#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

namespace fs = std::filesystem;

void write_attribute(const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
}

}  // namespace

void write_sysfs(const Port& port) {
    const Device& device = *port.device;
    const fs::path classes = fs::path(fabric().directory) / ("n" + std::to_string(device.host + 1)) / "class";
    const fs::path root = classes / "infiniband" / device.name;
    // Only once, since a test may have put the device elsewhere.
    if (!fs::exists(root)) write_attribute(root / "device/numa_node", std::to_string(device.numa_node));
    if (device.link != Link::kRoce) return;
    if (const std::string name = port.interface; port.bonded) {
        write_attribute(classes / "net" / name / "bonding/slaves", name + "p0 " + name + "p1");
        write_attribute(classes / "net" / name / "bonding/mode", "802.3ad 4");
    }
    const fs::path attributes = root / "ports" / std::to_string(port.number) / "gid_attrs";
    fs::remove_all(attributes);
    for (int index = 0; index < kGidTableLength; ++index) {
        const Gid& gid = port.gids[index];
        if (!gid.valid) continue;
        write_attribute(attributes / "types" / std::to_string(index),
                        gid.type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
        write_attribute(attributes / "ndevs" / std::to_string(index), port.interface);
    }
}

}  // namespace btl_rdma::sim
