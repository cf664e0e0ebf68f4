#include "btl_rdma/fabric/port_addresses.hpp"

#include <algorithm>
#include <tuple>

namespace btl_rdma {
namespace {

const IpAddress* find_address(const NetworkInterface& interface, const Gid& gid) {
    for (const IpAddress& address : interface.addresses) {
        if (address.bytes == gid) return &address;
    }
    return nullptr;
}

bool carries(const NetworkInterface& interface, const GidEntry& entry, PortKind kind) {
    const std::vector<std::uint8_t>& link = interface.link_address;
    switch (kind) {
        case PortKind::kInfiniBand:
            // Only the GUID half of the GID is compared, since the interface may still show an earlier subnet
            // prefix.
            return link.size() == kIpoibAddressBytes &&
                   std::equal(link.end() - 8, link.end(), entry.gid.end() - 8);
        case PortKind::kRoce:
            if (entry.interface_index != 0) return entry.interface_index == interface.index;
            return find_address(interface, entry.gid) != nullptr;
        case PortKind::kIwarp:
            if (entry.interface_index != 0 && (entry.interface_index == interface.index ||
                                               entry.interface_index == interface.vlan_parent)) {
                return true;
            }
            // The GID starts with the Ethernet address, which VLANs and bonds inherit.
            return link.size() == kEthernetAddressBytes &&
                   std::any_of(link.begin(), link.end(), [](std::uint8_t byte) { return byte != 0; }) &&
                   std::equal(link.begin(), link.end(), entry.gid.begin());
    }
    return false;
}

// The GID table entry for an address. RoCE v2 is preferred, because only it can be routed.
const GidEntry* best_gid(const PortFacts& port, const NetworkInterface& interface, const IpAddress& address) {
    const GidEntry* best = nullptr;
    for (const GidEntry& entry : port.gids) {
        if (entry.gid != address.bytes || !carries(interface, entry, PortKind::kRoce)) continue;
        if (best == nullptr || (entry.is_roce_v2 && !best->is_roce_v2)) best = &entry;
    }
    return best;
}

std::vector<PortAddress> address_at(const PortFacts& port, std::span<const NetworkInterface> all,
                                    int gid_index) {
    for (const GidEntry& entry : port.gids) {
        for (const NetworkInterface& interface : all) {
            if (entry.index != gid_index || !carries(interface, entry, PortKind::kRoce)) continue;
            // A port's default GID is there even if the interface has no such address.
            const IpAddress* address = find_address(interface, entry.gid);
            return {{address != nullptr ? *address : IpAddress{entry.gid, 64}, &interface, gid_index}};
        }
    }
    return {};
}

}  // namespace

std::vector<const NetworkInterface*> interfaces_of(const PortFacts& port,
                                                   std::span<const NetworkInterface> all) {
    std::vector<const NetworkInterface*> found;
    for (const NetworkInterface& interface : all) {
        const auto is_carried = [&](const GidEntry& entry) { return carries(interface, entry, *port.kind); };
        if (port.kind && std::any_of(port.gids.begin(), port.gids.end(), is_carried))
            found.push_back(&interface);
    }
    return found;
}

std::vector<PortAddress> addresses_of(const PortFacts& port, std::span<const NetworkInterface> all,
                                      std::optional<int> gid_index) {
    if (port.kind == PortKind::kRoce && gid_index) return address_at(port, all, *gid_index);
    std::vector<PortAddress> found;
    for (const NetworkInterface* interface : interfaces_of(port, all)) {
        if (!interface->is_up) continue;
        for (const IpAddress& address : interface->addresses) {
            if (port.kind != PortKind::kRoce) {
                found.push_back({address, interface, 0});
            } else if (const GidEntry* entry = best_gid(port, *interface, address)) {
                found.push_back({address, interface, entry->index});
            }
        }
    }
    return found;
}

std::vector<PortAddress> best_addresses(std::span<const PortAddress> addresses) {
    using Rank = std::tuple<bool, bool, bool, bool, std::size_t>;  // ends in the position
    std::vector<Rank> ranks;
    for (std::size_t i = 0; i < addresses.size(); ++i) {
        const IpAddress& address = addresses[i].address;
        const bool repeats_subnet =
            std::any_of(addresses.begin(), addresses.begin() + i, [&](const PortAddress& earlier) {
                return earlier.address.subnet_contains(address) && address.subnet_contains(earlier.address);
            });
        ranks.emplace_back(address.is_loopback(), address.is_link_local(), repeats_subnet, !address.is_v4(),
                           i);
    }
    std::sort(ranks.begin(), ranks.end());
    std::vector<PortAddress> best;
    for (const Rank& rank : ranks) {
        const PortAddress& next = addresses[std::get<std::size_t>(rank)];
        // A VLAN repeats its parent's link-local address, and a peer could not tell the two apart.
        const auto is_same = [&](const PortAddress& kept) {
            return kept.address.bytes == next.address.bytes;
        };
        if (best.size() < kMaxPortAddresses && std::none_of(best.begin(), best.end(), is_same))
            best.push_back(next);
    }
    return best;
}

}  // namespace btl_rdma
