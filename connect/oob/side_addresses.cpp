#include "connect/oob/side_addresses.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma::cpc {
namespace {

// How far an address carries, best first.
enum class Scope { kGlobal, kLink, kHost };

Scope scope_of(const IpAddress& address) {
    if (address.is_loopback()) return Scope::kHost;
    return address.is_link_local() ? Scope::kLink : Scope::kGlobal;
}

bool selects(const std::string& item, const NetworkInterface& interface, const IpAddress& address) {
    const std::optional<IpAddress> subnet = IpAddress::parse(item);
    return subnet ? subnet->subnet_contains(address) : item == lower_case(interface.name);
}

// What a peer's address is to this host, best first.
enum class Nearness { kSameSubnet, kElsewhere, kOwn };

Nearness nearness_of(std::span<const NetworkInterface> interfaces, const IpAddress& address, bool same_host) {
    Nearness best = Nearness::kElsewhere;
    for (const NetworkInterface& interface : interfaces) {
        for (const IpAddress& own : interface.addresses) {
            // Every host with containers has the same address on its bridge.
            if (own.bytes == address.bytes && !same_host) return Nearness::kOwn;
            if (own.subnet_contains(address)) best = Nearness::kSameSubnet;
        }
    }
    return best;
}

}  // namespace

void validate_side_interfaces(const std::string& oob_if_include) {
    for (const std::string& item : split_names(oob_if_include)) {
        if (item.find('/') != std::string::npos && !IpAddress::parse(item)) {
            throw ParameterError("oob_if_include", oob_if_include,
                                 "network interfaces, and subnets such as 10.1.0.0/16");
        }
    }
}

std::vector<SideAddress> choose_side_addresses(std::span<const NetworkInterface> interfaces,
                                               const std::string& oob_if_include) {
    const std::vector<std::string> items = split_names(oob_if_include);
    // Each interface gets its first address in before any gets a second.
    std::multimap<std::pair<Scope, unsigned>, SideAddress> ranked;
    std::vector<std::string> names;
    for (const NetworkInterface& interface : interfaces) {
        if (!interface.is_up || interface.addresses.empty()) continue;
        names.push_back(interface.name);
        unsigned position = 0;
        for (const IpAddress& address : interface.addresses) {
            const auto selects_it = [&](const std::string& item) {
                return selects(item, interface, address);
            };
            if (!items.empty() && std::ranges::none_of(items, selects_it)) continue;
            ranked.emplace(std::pair(scope_of(address), position++), SideAddress{address, interface.index});
        }
    }
    if (ranked.empty() && !items.empty()) {
        throw ParameterError(
            "oob_if_include", oob_if_include,
            "interfaces that are up and have an address (" + join_names(names) + "), or their subnets");
    }
    std::vector<SideAddress> chosen;
    for (const auto& [rank, address] : ranked) {
        if (rank.first == ranked.begin()->first.first && chosen.size() < kMaxSideChannels)
            chosen.push_back(address);
    }
    return chosen;
}

std::vector<std::uint8_t> rank_side_channels(std::span<const NetworkInterface> interfaces,
                                             std::span<const SideChannel> channels, bool same_host) {
    std::multimap<Nearness, std::uint8_t> ranked;
    for (std::size_t index = 0; index < channels.size(); ++index) {
        ranked.emplace(nearness_of(interfaces, channels[index].address, same_host), index);
    }
    std::vector<std::uint8_t> order;
    for (const auto& [nearness, index] : ranked) {
        // If all are ours, the peer is on this host under another name.
        if (nearness != Nearness::kOwn || ranked.begin()->first == Nearness::kOwn) order.push_back(index);
    }
    return order;
}

}  // namespace btl_rdma::cpc
