// The host's network interfaces.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "btl_rdma/fabric/host/ip_address.hpp"

namespace btl_rdma {

struct NetworkInterface {
    std::string name;
    unsigned index = 0;
    unsigned vlan_parent = 0;  // the index of the interface that carries this VLAN, or 0
    bool is_up = true;
    std::vector<std::uint8_t> link_address;  // 6 bytes on Ethernet; 20 on IPoIB, ending in the port's GID
    std::uint16_t pkey = 0;                  // IPoIB only; 0 if unknown
    std::vector<IpAddress> addresses;
};

constexpr std::size_t kEthernetAddressBytes = 6;
constexpr std::size_t kIpoibAddressBytes = 20;

// All interfaces of the host, up or down. The list is empty if the kernel will not tell.
std::vector<NetworkInterface> list_interfaces();

}  // namespace btl_rdma
