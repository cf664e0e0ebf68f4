// The hosts' devices, ports and addresses, and who can reach whom.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstring>
#include <span>

#include "test/sim/core/arena.hpp"
#include "test/sim/core/profiles.hpp"

namespace btl_rdma::sim {

using Nanoseconds = int64_t;
constexpr Nanoseconds kNever = INT64_MAX;
constexpr Nanoseconds milliseconds(uint64_t count) { return static_cast<Nanoseconds>(count) * 1000000; }

constexpr int kGidTableLength = 16;
constexpr int kPkeyTableLength = 8;
constexpr uint16_t kFullMember = 0x8000;

// The device number of /dev/infiniband/uverbs0.
constexpr unsigned kUverbsMajor = 231;
constexpr unsigned kFirstUverbsMinor = 192;

// Addresses are 198.18.NETWORK.HOST, from the range set aside for benchmarks. Network 0 is for launching.
constexpr uint32_t kAddressBase = 0xc6120000;
constexpr uint32_t ip_address(int network, int host) { return kAddressBase | network << 8 | (host + 1); }

struct DeviceCounts {
    uint64_t opens;
    uint64_t registrations;
    uint64_t registered_bytes;
    uint64_t queue_pairs;
    uint64_t most_queue_pairs;
    uint64_t requests;
    uint64_t atomics;
    // What crosses the bus of a ConnectX.
    uint64_t doorbells;
    uint64_t mmio_bytes;
    uint64_t dma_reads;
    uint64_t dma_writes;
    uint64_t completions;
};

// One direction of a port's link.
struct Flow {
    uint64_t bytes;
    Nanoseconds busy_until;
};

struct Member {
    Flow sent;
    Flow received;
};

struct Device : Model {
    uint32_t id;
    int host;
    char name[16];
    uint64_t guid;
    int numa_node;
    bool broken;  // it can make no completion queue
    bool removed;
    uint32_t slowed_to;  // the Gbit/s that its links really carry, if that is not what they report
    uint32_t next_member;
    uint32_t first_port;
    uint32_t last_qp_number;
    uint32_t last_key;
    DeviceCounts counts;
};

struct Gid {
    ibv_gid value;
    ibv_gid_type type;
    bool valid;
};

struct Port {
    Ref<Device> device;
    uint8_t number;
    int network;
    bool up;
    uint16_t lid;  // on InfiniBand, 0 until the port has been up
    ibv_mtu mtu;
    std::array<Gid, kGidTableLength> gids;
    std::array<uint16_t, kPkeyTableLength> pkeys;
    char interface[16];  // empty when the port has no network interface
    uint32_t interface_index;
    uint32_t ip;
    int prefix_length;
    std::array<uint8_t, 6> mac;
    bool bonded;
    std::array<Member, 2> members;  // only a bond uses the second
    uint32_t managers;              // how often the subnet manager has changed
    bool tables_changed;            // so a program may use an old index through no fault of its own
};

inline bool same_gid(const ibv_gid& a, const ibv_gid& b) { return memcmp(a.raw, b.raw, sizeof a.raw) == 0; }
inline uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }
inline uint16_t manager_lid(const Port& port) { return 1 + port.managers % 0xff; }
inline bool is_ethernet(const Port& port) { return port.device->link != Link::kInfiniband; }
ibv_gid gid_of_ip(uint32_t ip);

void build_topology();
std::span<Device> devices_of(int host);
std::span<Port> ports_of(int host);
std::span<Port> all_ports();
Port* port_of(const Device& device, uint32_t number);
// These are null if the host has no such thing. A port's name has the form simib0:1.
Device* find_device(int host, std::string_view name);
Port* find_port(int host, std::string_view name);
uint16_t unused_lid();

// The highest matching index, which on RoCE is version 2; or -1.
int find_gid(const Port& port, const ibv_gid& gid);
// Prefers full membership; -1 if the port is not in the partition.
int find_pkey(const Port& port, uint16_t pkey);
bool share_partition(uint16_t ours, uint16_t theirs);
bool has_path(const Port& from, const Port& to, uint16_t pkey);
bool needs_router(const Port& from, const Port& to);
bool requires_grh(const Port& port);
// What the subnet manager has chosen for the path, which is the same both ways.
uint8_t service_level_of(const Port& from, const Port& to);
// Where packets with this address arrive, whether or not the ports are up; null if nowhere.
Port* destination(const Port& from, const ibv_ah_attr& address);

}  // namespace btl_rdma::sim
