#include "test/sim/core/topology.hpp"

#include <endian.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {
namespace {

constexpr int kFirstNetwork = 4;
constexpr uint64_t kLinkLocalPrefix = 0xfe80ULL << 48;
constexpr std::array<const char*, 3> kDeviceNames = {"simib", "simroce", "simiw"};
constexpr std::array<const char*, 3> kInterfaceNames = {"ib", "roce", "iw"};

ibv_gid make_gid(uint64_t prefix, uint64_t identifier) {
    ibv_gid gid{};
    gid.global.subnet_prefix = htobe64(prefix);
    gid.global.interface_id = htobe64(identifier);
    return gid;
}

// Tables differ between neighbouring hosts, so that an index taken from a peer is wrong.
void fill_tables(Port& port) {
    const Device& device = *port.device;
    const bool odd = device.host % 2 != 0;
    port.pkeys = {0xffff};
    if (device.link == Link::kInfiniband) {
        const uint64_t subnet = (options().one_prefix ? 0 : port.network - kFirstNetwork) |
                                (options().routed ? (device.host + 1) << 8 : 0);
        port.gids[0] = {make_gid(kLinkLocalPrefix | subnet, device.guid + port.number), IBV_GID_TYPE_IB,
                        true};
        port.pkeys = {0xffff, 0x0001, 0x8001, 0x8002, 0x0003};
        if (odd) port.pkeys = {0xffff, 0x8002, 0x0003, 0, 0x0001, 0x8001};
        if (port.number > 1) std::ranges::replace(port.pkeys, 0x0003, 0);
    } else if (device.link == Link::kRoce) {
        const ibv_gid link_local = make_gid(kLinkLocalPrefix, 0xfffe000000 | port.mac[4] << 8 | port.mac[5]);
        port.gids[0] = {link_local, IBV_GID_TYPE_ROCE_V1, true};
        port.gids[1] = {link_local, IBV_GID_TYPE_ROCE_V2, true};
        port.gids[odd ? 6 : 4] = {gid_of_ip(port.ip), IBV_GID_TYPE_ROCE_V1, true};
        port.gids[odd ? 9 : 5] = {gid_of_ip(port.ip), IBV_GID_TYPE_ROCE_V2, true};
        if (device.has(kRoceV2Only)) {
            port.gids[0] = std::exchange(port.gids[1], {});
            port.gids[odd ? 6 : 4] = {};
        }
    } else {
        port.gids[0] = {{}, IBV_GID_TYPE_IB, true};
        memcpy(port.gids[0].value.raw, port.mac.data(), port.mac.size());
    }
}

// Each kind of link has a block of networks that one prefix covers: four, or sixteen if it needs more.
void add_port(Device& device, int number, int index_of_kind, int ports_of_kind) {
    const auto kind = static_cast<int>(device.link);
    const bool many = ports_of_kind > 4;
    const int place = (kind + 1) * (many ? 16 : 4) + index_of_kind;
    Port& port = fabric().ports[fabric().port_count++];
    port.device = &device;
    port.number = number;
    port.up = true;
    port.network = options().one_subnet ? place - index_of_kind : place;
    const uint16_t lid = unused_lid();
    port.lid = device.link == Link::kInfiniband ? lid : device.ethernet_lid;
    port.bonded = options().bonded && device.link == Link::kRoce;
    port.mtu = device.link == Link::kInfiniband ? IBV_MTU_4096 : IBV_MTU_1024;
    if (options().small_mtu_host == device.host + 1U) port.mtu = IBV_MTU_512;
    port.mac = {2, 0, 0, 0, static_cast<uint8_t>(place), static_cast<uint8_t>(device.host + 1)};
    if (device.link != Link::kInfiniband || !options().no_ipoib) {
        snprintf(port.interface, sizeof port.interface, "%s%d", kInterfaceNames[kind], index_of_kind);
        port.interface_index = 1000 + place;
        port.ip = ip_address(place, device.host);
        const bool alone = options().routed || (options().host_routes && is_ethernet(port));
        port.prefix_length = alone ? 32 : !options().one_subnet ? 24 : many ? 20 : 22;
    }
    fill_tables(port);
}

void add_device(int host, const Model& model, int rail, int rails) {
    const uint32_t id = fabric().device_count++;
    const auto kind = static_cast<int>(model.link);
    Device& device = fabric().devices[id];
    static_cast<Model&>(device) = adapted(model, options());
    device.id = id;
    device.host = host;
    snprintf(device.name, sizeof device.name, "%s%d", kDeviceNames[kind], rail);
    device.guid = 0x0200000000000000ULL | (host + 1) << 16 | kind << 12 | rail << 8;
    device.numa_node = options().two_sockets ? 2 * rail / rails : -1;
    if (options().shallow_host == host + 1U) device.limits.reads_in_flight = 2;
    device.first_port = fabric().port_count;
    // As on hardware, queue-pair numbers repeat between a host's devices. Keys do not, to expose mix-ups.
    device.last_qp_number = 0x100 + host * 0x10000;
    device.last_key = (id + 1) * 0x4000;
    const auto ports = static_cast<int>(options().ports);
    for (int port = 0; port < ports; ++port) add_port(device, port + 1, rail * ports + port, rails * ports);
}

bool answers_to(const Port& from, const Port& to, const ibv_ah_attr& address) {
    const bool routed = needs_router(from, to);
    if (routed && (!address.is_global || address.grh.hop_limit < 2)) return false;
    if (from.device->link == Link::kInfiniband) {
        return to.lid != 0 && (routed || address.dlid == to.lid) &&
               (!address.is_global || find_gid(to, address.grh.dgid) >= 0);
    }
    const Gid& source = from.gids[address.grh.sgid_index];
    const uint64_t prefix = source.value.global.subnet_prefix;
    if (routed && (source.type != IBV_GID_TYPE_ROCE_V2 || prefix != 0)) return false;
    return prefix == address.grh.dgid.global.subnet_prefix && find_gid(to, address.grh.dgid) >= 0;
}

}  // namespace

ibv_gid gid_of_ip(uint32_t ip) { return make_gid(0, 0xffff00000000ULL | ip); }

void build_topology() {
    const Profile& profile = profiles()[options().profile];
    const auto rails = static_cast<int>(options().rails);
    for (int host = 0; host < static_cast<int>(options().hosts); ++host) {
        for (const Model* model : profile.rails) {
            for (int rail = 0; model && rail < rails; ++rail) add_device(host, *model, rail, rails);
        }
        if (profile.management) add_device(host, *profile.management, 0, 1);
    }
}

std::span<Device> devices_of(int host) {
    if (host < 0 || host >= static_cast<int>(options().hosts)) return {};
    const size_t each = fabric().device_count / options().hosts;
    return {&fabric().devices[host * each], each};
}

std::span<Port> ports_of(int host) {
    if (host >= static_cast<int>(options().hosts)) return {};
    const size_t each = fabric().port_count / options().hosts;
    return {&fabric().ports[host * each], each};
}

std::span<Port> all_ports() { return {fabric().ports.data(), fabric().port_count}; }

Port* port_of(const Device& device, uint32_t number) {
    return number >= 1 && number <= options().ports ? &fabric().ports[device.first_port + number - 1]
                                                    : nullptr;
}

Device* find_device(int host, std::string_view name) {
    for (Device& device : devices_of(host)) {
        if (name == device.name) return &device;
    }
    return nullptr;
}

Port* find_port(int host, std::string_view name) {
    const size_t colon = name.find(':');
    const Device* device = find_device(host, name.substr(0, colon));
    return device && colon != std::string_view::npos && colon + 2 == name.size()
               ? port_of(*device, name.back() - '0')
               : nullptr;
}

uint16_t unused_lid() { return 0x102 + fabric().lids_given++; }

int find_gid(const Port& port, const ibv_gid& gid) {
    int index = kGidTableLength - 1;
    while (index >= 0 && !(port.gids[index].valid && same_gid(port.gids[index].value, gid))) --index;
    return index;
}

int find_pkey(const Port& port, uint16_t pkey) {
    int limited = -1;
    for (int index = 0; index < kPkeyTableLength; ++index) {
        const uint16_t entry = port.pkeys[index];
        if (entry == 0 || (entry | kFullMember) != (pkey | kFullMember)) continue;
        if (entry & kFullMember) return index;
        limited = index;
    }
    return limited;
}

bool needs_router(const Port& from, const Port& to) {
    return options().routed && from.device->host != to.device->host;
}

bool requires_grh(const Port& port) { return options().grh_required && !is_ethernet(port); }

uint8_t service_level_of(const Port& from, const Port& to) {
    if (!options().path_sl || is_ethernet(from)) return 0;
    return 1 + (from.device->host + to.device->host + from.network + from.managers) % 15;
}

bool share_partition(uint16_t ours, uint16_t theirs) {
    return (ours | kFullMember) == (theirs | kFullMember) && ((ours | theirs) & kFullMember);
}

bool has_path(const Port& from, const Port& to, uint16_t pkey) {
    const int ours = find_pkey(from, pkey);
    const int theirs = find_pkey(to, pkey);
    return from.network == to.network && ours >= 0 && theirs >= 0 &&
           share_partition(from.pkeys[ours], to.pkeys[theirs]);
}

Port* destination(const Port& from, const ibv_ah_attr& address) {
    for (Port& to : all_ports()) {
        if (to.network == from.network && answers_to(from, to, address)) return &to;
    }
    return nullptr;
}

}  // namespace btl_rdma::sim
