// The host's network interfaces, by getifaddrs and by ioctl.
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "test/sim/host/host.hpp"

namespace btl_rdma::sim {
namespace {

struct Entry {
    ifaddrs visible;
    sockaddr_storage address;
    sockaddr_storage mask;
    sockaddr_storage broadcast;
};

bool is_loopback(const Interface& interface) { return interface.ip == INADDR_LOOPBACK; }
bool has_link(const Interface& interface, Link link) {
    return interface.port && interface.port->device->link == link;
}

unsigned flags_of(const Interface& interface) {
    const bool running = !interface.port || interface.port->up;
    return IFF_UP | (running ? IFF_RUNNING : 0) | (is_loopback(interface) ? IFF_LOOPBACK : IFF_BROADCAST);
}

uint32_t mask_of(const Interface& interface) { return UINT32_MAX << (32 - interface.prefix_length); }

void set_ip(void* out, uint32_t ip) {
    const sockaddr_in address{AF_INET, 0, {htobe32(ip)}, {}};
    memcpy(out, &address, sizeof address);
}

void set_link_address(sockaddr_storage& out, const Interface& interface, std::span<const uint8_t> bytes) {
    auto& link = reinterpret_cast<sockaddr_ll&>(out);
    link.sll_family = AF_PACKET;
    link.sll_ifindex = static_cast<int>(interface.index);
    link.sll_hatype = has_link(interface, Link::kInfiniband) ? ARPHRD_INFINIBAND : ARPHRD_ETHER;
    link.sll_halen = bytes.size();
    memcpy(reinterpret_cast<char*>(&out) + offsetof(sockaddr_ll, sll_addr), bytes.data(), bytes.size());
}

void describe_link(Entry& entry, const Interface& interface) {
    if (!has_link(interface, Link::kInfiniband)) {
        const std::array<uint8_t, 6> none{};
        return set_link_address(entry.address, interface, interface.port ? interface.port->mac : none);
    }
    // An IPoIB address is a queue-pair number and a GID. The broadcast group's GID holds the partition's key.
    std::array<uint8_t, 20> address{0x80, 0, 0, 0x48};
    memcpy(&address[4], interface.port->gids[0].value.raw, sizeof(ibv_gid));
    set_link_address(entry.address, interface, address);
    address = {0, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff,
               0, 0,    0,    0,    0,    0,    0xff, 0xff, 0xff, 0xff};
    set_link_address(entry.broadcast, interface, address);
    entry.visible.ifa_broadaddr = reinterpret_cast<sockaddr*>(&entry.broadcast);
}

void describe_link_local(Entry& entry, const Interface& interface) {
    auto& address = reinterpret_cast<sockaddr_in6&>(entry.address);
    auto& mask = reinterpret_cast<sockaddr_in6&>(entry.mask);
    address.sin6_family = mask.sin6_family = AF_INET6;
    address.sin6_scope_id = interface.index;
    memcpy(&address.sin6_addr, interface.port->gids[0].value.raw, sizeof address.sin6_addr);
    memset(&mask.sin6_addr, 0xff, 8);
    entry.visible.ifa_netmask = reinterpret_cast<sockaddr*>(&entry.mask);
}

void list_addresses(ifconf& list) {
    size_t used = 0;
    for (const Interface& interface : host_interfaces()) {
        if (list.ifc_req) {
            if ((used + 1) * sizeof(ifreq) > static_cast<size_t>(list.ifc_len)) break;
            ifreq& entry = list.ifc_req[used] = {};
            snprintf(entry.ifr_name, sizeof entry.ifr_name, "%s", interface.name);
            set_ip(&entry.ifr_addr, interface.ip);
        }
        ++used;
    }
    list.ifc_len = static_cast<int>(used * sizeof(ifreq));
}

int describe_interface(unsigned long request, ifreq& answer) {
    for (const Interface& interface : host_interfaces()) {
        if (strncmp(interface.name, answer.ifr_name, IFNAMSIZ) != 0) continue;
        answer.ifr_ifru = {};
        if (request == SIOCGIFFLAGS) answer.ifr_flags = static_cast<short>(flags_of(interface));
        if (request == SIOCGIFINDEX) answer.ifr_ifindex = static_cast<int>(interface.index);
        if (request == SIOCGIFADDR) set_ip(&answer.ifr_addr, interface.ip);
        if (request == SIOCGIFNETMASK) set_ip(&answer.ifr_netmask, mask_of(interface));
        if (request == SIOCGIFMTU) answer.ifr_mtu = 1500;
        return 0;
    }
    errno = ENODEV;
    return -1;
}

}  // namespace

std::vector<Interface> host_interfaces() {
    std::vector<Interface> all = {{"lo", 1, INADDR_LOOPBACK, 8, nullptr},
                                  {"eth0", 1000, ip_address(0, current_host()), 24, nullptr}};
    for (const Port& port : ports_of(current_host())) {
        if (port.ip)
            all.push_back({port.interface, port.interface_index, port.ip, port.prefix_length, &port});
    }
    return all;
}

extern "C" {

int getifaddrs(ifaddrs** first) noexcept {
    const std::vector<Interface> interfaces = host_interfaces();
    auto* entries = new (std::nothrow) Entry[interfaces.size() * 3]();
    if (!entries) return -1;
    size_t count = 0;
    const auto add = [&](const Interface& interface) -> Entry& {
        Entry& entry = entries[count];
        if (count++ > 0) entries[count - 2].visible.ifa_next = &entry.visible;
        entry.visible.ifa_name = const_cast<char*>(interface.name);
        entry.visible.ifa_flags = flags_of(interface);
        entry.visible.ifa_addr = reinterpret_cast<sockaddr*>(&entry.address);
        return entry;
    };
    for (const Interface& interface : interfaces) describe_link(add(interface), interface);
    for (const Interface& interface : interfaces) {
        Entry& entry = add(interface);
        set_ip(&entry.address, interface.ip);
        set_ip(&entry.mask, mask_of(interface));
        entry.visible.ifa_netmask = reinterpret_cast<sockaddr*>(&entry.mask);
        if (has_link(interface, Link::kRoce)) describe_link_local(add(interface), interface);
    }
    *first = &entries->visible;
    return 0;
}

void freeifaddrs(ifaddrs* first) noexcept { delete[] reinterpret_cast<Entry*>(first); }

unsigned if_nametoindex(const char* name) noexcept {
    for (const Interface& interface : host_interfaces()) {
        if (strcmp(interface.name, name) == 0) return interface.index;
    }
    errno = ENODEV;
    return 0;
}

char* if_indextoname(unsigned index, char name[IF_NAMESIZE]) noexcept {
    for (const Interface& interface : host_interfaces()) {
        if (interface.index != index) continue;
        snprintf(name, IF_NAMESIZE, "%s", interface.name);
        return name;
    }
    errno = ENXIO;
    return nullptr;
}

// Open MPI and PMIx would find the real machine's interfaces in this file.
FILE* fopen(const char* path, const char* mode) {
    static auto* const next = next_definition<FILE*(const char*, const char*)>("fopen");
    return next(path && strcmp(path, "/proc/net/if_inet6") == 0 ? "/dev/null" : path, mode);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
    static auto* const next = next_definition<int(int, unsigned long, ...)>("ioctl");
    va_list arguments;
    va_start(arguments, request);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);
    switch (request) {
        case SIOCGIFCONF:
            list_addresses(*static_cast<ifconf*>(argument));
            return 0;
        case SIOCGIFFLAGS:
        case SIOCGIFINDEX:
        case SIOCGIFADDR:
        case SIOCGIFNETMASK:
        case SIOCGIFHWADDR:
        case SIOCGIFMTU:
            return describe_interface(request, *static_cast<ifreq*>(argument));
        case RDMA_VERBS_IOCTL:
            errno = run_verbs_method(fd, argument);
            return errno == 0 ? 0 : -1;
        default:
            return next(fd, request, argument);
    }
}

}  // extern "C"
}  // namespace btl_rdma::sim
