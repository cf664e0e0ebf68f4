#include "btl_rdma/fabric/host/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netlink/route/link/vlan.h>
#include <netpacket/packet.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "btl_rdma/fabric/host/netlink.hpp"

namespace btl_rdma {
namespace {

// The C library makes room for addresses longer than sll_addr.
std::vector<std::uint8_t> link_address_of(const sockaddr& address) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(&address) + offsetof(sockaddr_ll, sll_addr);
    const std::size_t length = reinterpret_cast<const sockaddr_ll&>(address).sll_halen;
    return {start, start + std::min(length, kIpoibAddressBytes)};
}

void add_link(NetworkInterface& interface, const ifaddrs& entry) {
    interface.index = reinterpret_cast<const sockaddr_ll*>(entry.ifa_addr)->sll_ifindex;
    interface.link_address = link_address_of(*entry.ifa_addr);
    if (interface.link_address.size() != kIpoibAddressBytes || entry.ifa_broadaddr == nullptr) return;
    // An IPoIB broadcast group is named after its partition.
    constexpr std::size_t kPkeyOffset = 8;
    const std::vector<std::uint8_t> group = link_address_of(*entry.ifa_broadaddr);
    if (group.size() == kIpoibAddressBytes) interface.pkey = group[kPkeyOffset] << 8 | group[kPkeyOffset + 1];
}

void add_address(NetworkInterface& interface, const ifaddrs& entry) {
    std::optional<IpAddress> address = IpAddress::from(*entry.ifa_addr);
    if (!address) return;
    if (const auto mask = entry.ifa_netmask != nullptr ? IpAddress::from(*entry.ifa_netmask) : std::nullopt) {
        for (std::size_t i = address->is_v4() ? 12 : 0; i < mask->bytes.size(); ++i) {
            address->prefix_length -= 8 - std::popcount(mask->bytes[i]);
        }
    }
    interface.addresses.push_back(*address);
}

// The index of the interface that carries a VLAN, or 0 if the interface is no VLAN.
unsigned vlan_parent_of(nl_sock& socket, unsigned interface_index) {
    rtnl_link* found = nullptr;
    if (rtnl_link_get_kernel(&socket, static_cast<int>(interface_index), nullptr, &found) != 0) return 0;
    const NetlinkLink link(found);
    return rtnl_link_is_vlan(link.get()) != 0 ? rtnl_link_get_link(link.get()) : 0;
}

}  // namespace

std::vector<NetworkInterface> list_interfaces() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return {};
    const Owner<ifaddrs, freeifaddrs> owner(first);

    std::vector<NetworkInterface> interfaces;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));  // "eth0:1" is an alias
        auto interface = std::find_if(interfaces.begin(), interfaces.end(),
                                      [&](const NetworkInterface& known) { return known.name == name; });
        if (interface == interfaces.end()) interface = interfaces.emplace(interface);
        interface->name = name;
        interface->is_up = (entry->ifa_flags & IFF_UP) != 0;
        if (entry->ifa_addr == nullptr) continue;
        if (entry->ifa_addr->sa_family == AF_PACKET) {
            add_link(*interface, *entry);
        } else {
            add_address(*interface, *entry);
        }
    }
    const NetlinkSocket socket = open_route_socket();
    for (NetworkInterface& interface : interfaces) {
        if (interface.index == 0) interface.index = if_nametoindex(interface.name.c_str());
        if (socket && !interface.addresses.empty())
            interface.vlan_parent = vlan_parent_of(*socket, interface.index);
    }
    return interfaces;
}

}  // namespace btl_rdma
