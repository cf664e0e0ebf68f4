// The part of sysfs that each simulated host has.
#include <cstdio>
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

const char* type_name(const Gid& gid) { return gid.type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1"; }

std::string hexadecimal(const char* format, unsigned number) {
    char text[64];
    snprintf(text, sizeof text, format, number);
    return text;
}

// As in fe80:0000:0000:0000.
std::string in_groups(std::span<const uint8_t> bytes) {
    std::string text;
    for (size_t i = 0; i < bytes.size(); i += 2) text += hexadecimal(":%04x", bytes[i] << 8 | bytes[i + 1]);
    return text.substr(1);
}

// libibverbs finds its provider by the PCI identifiers, and UCX follows the links to them.
void write_pci_device(const Device& device, const fs::path& classes) {
    const auto index = static_cast<unsigned>(&device - devices_of(device.host).data());
    const fs::path pci =
        classes.parent_path() / hexadecimal("devices/pci0000:00/0000:%02x:00.0", 0xa0 + index);
    const fs::path root = pci / "infiniband" / device.name;
    const fs::path verbs = classes / "infiniband_verbs" / ("uverbs" + std::to_string(device.id));
    const uint64_t guid = htobe64(device.guid);
    write_attribute(pci / "vendor", "0x15b3");
    write_attribute(pci / "device", hexadecimal("0x%04x", device.part));
    write_attribute(pci / "modalias",
                    hexadecimal("pci:v000015B3d%08Xsv000015B3sd00000007bc02sc07i00", device.part));
    write_attribute(pci / "numa_node", std::to_string(device.numa_node));
    write_attribute(root / "node_type", "1: CA");
    write_attribute(root / "node_guid", in_groups({reinterpret_cast<const uint8_t*>(&guid), sizeof guid}));
    write_attribute(verbs.parent_path() / "abi_version", "6");
    write_attribute(verbs / "abi_version", "1");
    write_attribute(verbs / "dev",
                    std::to_string(kUverbsMajor) + ":" + std::to_string(kFirstUverbsMinor + device.id));
    write_attribute(verbs / "ibdev", device.name);
    fs::create_directories(classes / "infiniband");
    fs::create_directory_symlink(root, classes / "infiniband" / device.name);
    fs::create_directory_symlink(pci, root / "device");
    fs::create_directory_symlink(pci, verbs / "device");
}

// Each file is replaced whole, since libibverbs may be reading it.
void write_tables(const Port& port, const fs::path& folder) {
    const auto replace = [&](const char* table, int index, const std::string& text) {
        write_attribute(folder / "new", text);
        fs::create_directories(folder / table);
        fs::rename(folder / "new", folder / table / std::to_string(index));
    };
    for (int index = 0; index < kGidTableLength; ++index) {
        const Gid& gid = port.gids[index];
        replace("gids", index, in_groups(gid.value.raw));
        if (!is_ethernet(port)) continue;
        replace("gid_attrs/types", index, type_name(gid));
        if (gid.valid)
            replace("gid_attrs/ndevs", index, port.interface);
        else
            fs::remove(folder / "gid_attrs/ndevs" / std::to_string(index));
    }
    for (int index = 0; index < (is_ethernet(port) ? 1 : kPkeyTableLength); ++index)
        replace("pkeys", index, hexadecimal("0x%04x", port.pkeys[index]));
}

}  // namespace

void write_sysfs(const Port& port) {
    const Device& device = *port.device;
    const fs::path classes = fs::path(fabric().directory) / ("n" + std::to_string(device.host + 1)) / "class";
    const fs::path root = classes / "infiniband" / device.name;
    const fs::path folder = root / "ports" / std::to_string(port.number);
    if (options().connectx && !fs::exists(root)) write_pci_device(device, classes);
    if (options().peer_memory) write_attribute(classes.parent_path() / "module/nvidia_peermem/version", "1");
    // Only once, since a test may have put the device elsewhere.
    if (!fs::exists(root)) write_attribute(root / "device/numa_node", std::to_string(device.numa_node));
    if (const std::string name = port.interface; port.bonded) {
        write_attribute(classes / "net" / name / "bonding/slaves", name + "p0 " + name + "p1");
        write_attribute(classes / "net" / name / "bonding/mode", "802.3ad 4");
    }
    if (options().connectx) return write_tables(port, folder);
    if (device.link != Link::kRoce) return;
    const fs::path attributes = folder / "gid_attrs";
    fs::remove_all(attributes);
    for (int index = 0; index < kGidTableLength; ++index) {
        const Gid& gid = port.gids[index];
        if (!gid.valid) continue;
        write_attribute(attributes / "types" / std::to_string(index), type_name(gid));
        write_attribute(attributes / "ndevs" / std::to_string(index), port.interface);
    }
}

}  // namespace btl_rdma::sim
