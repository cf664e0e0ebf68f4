// The devices and ports that this process uses.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "btl_rdma/fabric/host/ip_address.hpp"
#include "btl_rdma/verbs/capabilities.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// The most devices and ports that a process uses; on a host with more, the best are taken. Both limits are
// part of the wire format.
constexpr std::size_t kMaxDevices = 10;
constexpr std::size_t kMaxPorts = 16;
// The most IP addresses of one port. Every process publishes them, so they are few.
constexpr std::size_t kMaxPortAddresses = 4;

// The most members of a bonded port that get a connection each.
constexpr std::uint8_t kMaxBondMembers = 4;

// Some of a process's devices: bit N stands for the one whose Device::index is N.
using DeviceSet = std::uint16_t;
constexpr DeviceSet kAllDevices = (1U << kMaxDevices) - 1;
constexpr DeviceSet only_device(std::size_t index) { return static_cast<DeviceSet>(1U << index); }

// Beside a port of the speed `other`, such a port is a fallback and no rail. A quarter of the speed is
// enough.
constexpr bool is_much_slower(std::uint64_t speed, std::uint64_t other) { return 9 * speed < 2 * other; }
// 0 for at least half of the fastest speed, 1 for the rest of the rails, and more the slower a fallback is.
int speed_class(std::uint64_t speed, std::uint64_t fastest);

// A partition key's top bit. Two ports can talk only if one of them has it.
constexpr std::uint16_t kFullMember = 0x8000;
constexpr std::uint16_t partition_of(std::uint16_t pkey) { return pkey & (kFullMember - 1); }

enum class PortKind : std::uint8_t { kInfiniBand = 1, kRoce = 2, kIwarp = 3 };

const char* to_string(PortKind kind);  // "InfiniBand", "RoCE" or "iWARP"

constexpr int bytes_of_mtu(int code) { return 128 << code; }  // `code` is an ibv_mtu

using Gid = std::array<std::uint8_t, 16>;

struct Device {
    std::string name;
    std::uint8_t index = 0;  // in Fabric::devices, and in a registration's keys
    Context context;
    ProtectionDomain domain;
    ibv_device_attr limits{};
    Capabilities capabilities;
    bool allows_direct_path = false;  // by btl_rdma_direct
    int numa_node = -1;
    std::uint8_t distance = 0;  // from this process; 0 is nearest
    // The device has died, been removed, or could not be set up. Nothing new is made on it.
    mutable std::atomic<bool> is_retired{false};

    [[nodiscard]] std::string sysfs_root() const;  // "/sys"
    // How many reads and atomics a connection offers to have outstanding, each way.
    [[nodiscard]] std::uint8_t read_depth() const;
    // How many reads may be posted at a time. On Soft-iWARP, a read that waits for its turn also holds up the
    // answers to the peer's reads, so two ends that both exceed the depth wait for each other for ever.
    [[nodiscard]] std::uint32_t most_posted_reads(std::uint8_t agreed_depth) const;
};

// What a peer must know of a port to pair with it and address it.
struct PortDescription {
    std::string device_name;
    std::uint8_t device_index = 0;
    std::uint8_t number = 0;
    PortKind kind = PortKind::kInfiniBand;
    std::uint8_t distance = 0;
    bool is_up = true;  // if not, the speed, the MTU and what a subnet manager assigns are unknown
    std::uint8_t bond_members = 1;  // a queue pair uses only one of them
    ibv_mtu mtu = IBV_MTU_1024;
    std::uint32_t megabits_per_second = 0;  // never 0: an unknown speed gets a modest guess
    std::vector<IpAddress> addresses;       // best first; on InfiniBand those of IPoIB, if any
    // InfiniBand only.
    Gid gid{};
    std::uint16_t lid = 0;
    std::uint16_t pkey = 0;

    [[nodiscard]] std::string name() const;  // "mlx5_0:1"
};

// Whether two InfiniBand GIDs have the same subnet prefix. Between subnets, packets need a router and a
// global route header.
bool in_same_subnet(const Gid& one, const Gid& other);
// Whether a GID has the prefix fe80::, which every fabric has unless its administrator chose another.
bool has_default_prefix(const Gid& gid);
// The GID that `gid`'s port has in the subnet of `neighbour`.
Gid with_prefix_of(const Gid& neighbour, Gid gid);

// What only this host knows of one of a port's addresses.
struct AddressBinding {
    std::string interface;
    unsigned interface_index = 0;
    int gid_index = 0;  // on RoCE, the table entry that holds the address
};

struct Port : PortDescription {
    Device* device = nullptr;
    std::uint8_t index = 0;                // in Fabric::ports
    std::vector<AddressBinding> bindings;  // one for each of `addresses`
    std::uint32_t max_message_bytes = 0;
    bool is_gid_index_forced = false;  // by btl_rdma_gid_index
    // InfiniBand only.
    int gid_index = 0;
    std::uint16_t pkey_index = 0;
    std::uint16_t sm_lid = 0;
    std::uint8_t sm_service_level = 0;
    bool requires_grh = false;  // every packet needs a global route header, as on a virtual function
};

// Why a port, or a whole device, is not used.
enum class SkipCause : std::uint8_t {
    kNoDevice,     // the host has no RDMA device at all
    kCannotOpen,   // the device cannot be opened or queried
    kUnknownKind,  // the port is neither InfiniBand, RoCE nor iWARP
    kNotBuilt,     // the plugin was built without support for the port's kind
    kNotActive,    // the port is down, or no subnet manager has configured it
    kFiltered,     // btl_rdma_if_include or btl_rdma_if_exclude leaves the port out
    kNoPartition,  // the InfiniBand port is no member of the wanted partition, or of any
    kNoGid,        // the InfiniBand port's GID table is empty
    kBadGidIndex,  // btl_rdma_gid_index names no usable entry of the RoCE port
    kNoAddress,    // the Ethernet port's interface has no IP address
    kNoConnector,  // no connector can serve the port
    kTooMany,      // better ports have used up kMaxPorts or kMaxDevices
};

struct SkippedPort {
    std::string name;
    SkipCause cause;
    std::string reason;  // for the user to read; code decides by `cause`
};

struct Fabric {
    std::vector<std::unique_ptr<Device>> devices;  // only those with a usable port
    std::vector<Port> ports;                       // those that are up first, then the fastest and nearest
    std::vector<SkippedPort> skipped;
    std::vector<SkippedPort>
        down;  // those of `skipped` that are not active, and that no parameter leaves out
    std::vector<std::string> warnings;  // about settings that did not stop discovery; always to be shown
};

}  // namespace btl_rdma
