#include "btl_rdma/fabric/port_facts.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>

#include "btl_rdma/fabric/host/sysfs.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

Gid to_gid(const ibv_gid& raw) {
    Gid gid;
    std::memcpy(gid.data(), raw.raw, gid.size());
    return gid;
}

// An unused InfiniBand entry still has the subnet's prefix.
bool is_in_use(const Gid& gid, PortKind kind) {
    const auto first = gid.begin() + (kind == PortKind::kInfiniBand ? 8 : 0);
    return std::any_of(first, gid.end(), [](std::uint8_t byte) { return byte != 0; });
}

bool read_gid_table([[maybe_unused]] ibv_context* context, [[maybe_unused]] std::vector<PortFacts>& ports) {
#if BTL_RDMA_HAVE_GID_TABLE
    std::size_t capacity = 0;
    for (const PortFacts& port : ports) capacity += std::max(port.attributes.gid_tbl_len, 1);
    std::vector<ibv_gid_entry> table(capacity);
    const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
    if (count <= 0) return false;
    table.resize(count);
    for (const ibv_gid_entry& entry : table) {
        if (entry.port_num < 1 || entry.port_num > ports.size()) continue;
        PortFacts& port = ports[entry.port_num - 1];
        if (!port.kind || !is_in_use(to_gid(entry.gid), *port.kind)) continue;
        port.gids.push_back({to_gid(entry.gid), static_cast<int>(entry.gid_index),
                             entry.gid_type == IBV_GID_TYPE_ROCE_V2, entry.ndev_ifindex});
    }
    return true;
#else
    return false;
#endif
}

void read_gids_singly(ibv_context* context, PortFacts& port) {
    if (!port.kind) return;
    const std::string directory =
        std::string(context->device->ibdev_path) + "/ports/" + std::to_string(port.number) + "/gid_attrs/";
    for (int index = 0; index < port.attributes.gid_tbl_len; ++index) {
        ibv_gid raw{};
        if (ibv_query_gid(context, port.number, index, &raw) != 0 || !is_in_use(to_gid(raw), *port.kind))
            continue;
        const std::string type = read_attribute(directory + "types/" + std::to_string(index));
        const std::string line = read_attribute(directory + "ndevs/" + std::to_string(index));
        const std::string interface = line.substr(0, line.find('\n'));
        port.gids.push_back({to_gid(raw), index, type.starts_with("RoCE v2"),
                             interface.empty() ? 0 : if_nametoindex(interface.c_str())});
    }
}

void read_pkeys(ibv_context* context, PortFacts& port, bool all) {
    for (int index = 0; index < port.attributes.pkey_tbl_len; ++index) {
        __be16 raw = 0;
        const std::uint16_t pkey = ibv_query_pkey(context, port.number, index, &raw) == 0 ? ntohs(raw) : 0;
        port.pkeys.push_back(pkey);
        if (!all && pkey > kFullMember) return;
    }
}

// The kernel gives lanes beyond NDR as NDR in `active_speed`. Newer releases of rdma-core have a wider field.
template <class Attributes>
std::uint32_t lane_speed_of(const Attributes& attributes) {
    if constexpr (requires { attributes.active_speed_ex; }) {
        if (attributes.active_speed_ex != 0) return attributes.active_speed_ex;
    }
    return attributes.active_speed;
}

}  // namespace

std::optional<PortKind> classify(ibv_transport_type transport, std::uint8_t link_layer) {
    if (transport == IBV_TRANSPORT_IWARP) return PortKind::kIwarp;
    if (transport != IBV_TRANSPORT_IB) return std::nullopt;
#if BTL_RDMA_HAVE_ROCE
    if (link_layer == IBV_LINK_LAYER_ETHERNET) return PortKind::kRoce;
#endif
    // Kernels that predate RoCE leave the link layer unspecified.
    if (link_layer <= IBV_LINK_LAYER_INFINIBAND) return PortKind::kInfiniBand;
    return std::nullopt;
}

std::uint32_t megabits_per_second(const ibv_port_attr& attributes) {
    // `active_width` and `active_speed` each have one bit set. The tables are indexed by that bit's position.
    constexpr std::array<std::uint32_t, 5> kLanes{1, 4, 8, 12, 2};
    constexpr std::array<std::uint32_t, 9> kLaneRates{2500,  5000,  10000,  10000, 14000,
                                                      25000, 50000, 100000, 200000};
    constexpr std::uint32_t kGuess = 10000;
    for (std::size_t width = 0; width < kLanes.size(); ++width) {
        for (std::size_t speed = 0; speed < kLaneRates.size(); ++speed) {
            if (attributes.active_width == 1U << width && lane_speed_of(attributes) == 1U << speed) {
                return kLanes[width] * kLaneRates[speed];
            }
        }
    }
    return kGuess;
}

std::vector<PortFacts> query_ports(const Device& device, bool all_pkeys) {
    ibv_context* context = device.context.get();
    std::vector<PortFacts> ports(device.limits.phys_port_cnt);
    std::uint8_t number = 0;
    for (PortFacts& port : ports) {
        port.sysfs_root = device.sysfs_root();
        port.device_name = device.name;
        port.number = ++number;
        if (ibv_query_port(context, number, &port.attributes) != 0) port.attributes.state = IBV_PORT_DOWN;
        port.kind = classify(context->device->transport_type, port.attributes.link_layer);
        if (port.kind == PortKind::kInfiniBand && port.attributes.state == IBV_PORT_ACTIVE) {
            read_pkeys(context, port, all_pkeys);
        }
    }
    if (!read_gid_table(context, ports)) {
        for (PortFacts& port : ports) read_gids_singly(context, port);
    }
    return ports;
}

}  // namespace btl_rdma
