// The hosts' devices, ports and addresses, and who can reach whom.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstring>
#include <span>

#include "test/sim/core/arena.hpp"

namespace btl_rdma::sim {

enum class Link : uint8_t { kInfiniband, kRoce, kIwarp };

constexpr int kGidTableLength = 16;
constexpr int kPkeyTableLength = 8;
constexpr int kMaxScatter = 16;
constexpr uint16_t kManagerLid = 1;
constexpr uint16_t kFullMember = 0x8000;

// Addresses are 198.18.NETWORK.HOST, from the range set aside for benchmarks. Network 0 is for launching.
constexpr uint32_t kAddressBase = 0xc6120000;
constexpr uint32_t ip_address(int network, int host) { return kAddressBase | network << 8 | (host + 1); }

struct Limits {
    uint32_t queue_depth;
    uint32_t scatter;
    uint32_t read_scatter;
    uint32_t inline_bytes;
    int cq_depth;
    uint8_t reads_in_flight;
    bool srq;
};

struct Device {
    uint32_t id;
    int host;
    Link link;
    char name[16];
    uint64_t guid;
    Limits limits;
    uint32_t first_port;
    uint32_t last_qp_number;
    uint32_t last_key;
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
    uint16_t lid;
    ibv_mtu mtu;
    std::array<Gid, kGidTableLength> gids;
    std::array<uint16_t, kPkeyTableLength> pkeys;
    char interface[16];  // empty when the port has no network interface
    uint32_t interface_index;
    uint32_t ip;
    std::array<uint8_t, 6> mac;
};

inline bool same_gid(const ibv_gid& a, const ibv_gid& b) { return memcmp(a.raw, b.raw, sizeof a.raw) == 0; }
inline uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }
ibv_gid gid_of_ip(uint32_t ip);

void build_topology();
std::span<Device> devices_of(int host);
std::span<Port> ports_of(int host);
std::span<Port> all_ports();
Port* port_of(const Device& device, uint32_t number);

// The highest matching index, which on RoCE is version 2; or -1.
int find_gid(const Port& port, const ibv_gid& gid);
// Prefers full membership; -1 if the port is not in the partition.
int find_pkey(const Port& port, uint16_t pkey);
bool share_partition(uint16_t ours, uint16_t theirs);
bool has_path(const Port& from, const Port& to, uint16_t pkey);
bool needs_router(const Port& from, const Port& to);
// Where packets with this address arrive, whether or not the ports are up; null if nowhere.
Port* destination(const Port& from, const ibv_ah_attr& address);

}  // namespace btl_rdma::sim
