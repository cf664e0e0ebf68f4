// The devices and ports that this process uses.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "btl_rdma/fabric/host/ip_address.hpp"
#include "btl_rdma/verbs/capabilities.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// The most devices and ports that a process uses; on a host with more, the nearest are taken. Both limits are
// part of the wire format.
constexpr std::size_t kMaxDevices = 8;
constexpr std::size_t kMaxPorts = 16;
// The most IP addresses of one port. Every process publishes them, so they are few.
constexpr std::size_t kMaxPortAddresses = 4;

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
    int numa_node = -1;
    std::uint8_t distance = 0;  // from this process; 0 is nearest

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
    // InfiniBand only.
    int gid_index = 0;
    std::uint16_t pkey_index = 0;
    std::uint16_t sm_lid = 0;
    std::uint8_t sm_service_level = 0;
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
    kTooMany,      // nearer ports have used up kMaxPorts or kMaxDevices
};

struct SkippedPort {
    std::string name;
    SkipCause cause;
    std::string reason;  // for the user to read; code decides by `cause`
};

struct Fabric {
    std::vector<std::unique_ptr<Device>> devices;  // only those with a usable port
    std::vector<Port> ports;                       // nearest first
    std::vector<SkippedPort> skipped;
    std::vector<std::string> warnings;  // about settings that did not stop discovery; always to be shown
};

}  // namespace btl_rdma
