#include "btl_rdma/fabric/port_choice.hpp"

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <sstream>

#include "btl_rdma/fabric/host/sysfs.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

std::string pkey_text(std::uint16_t pkey) {
    std::array<char, sizeof "0xffff"> text{};
    std::snprintf(text.data(), text.size(), "0x%04x", pkey);
    return text.data();
}

std::string list_pkeys(const PortFacts& facts) {
    std::vector<std::string> keys;
    for (const std::uint16_t pkey : facts.pkeys) {
        if (partition_of(pkey) != 0) keys.push_back(pkey_text(pkey));
    }
    return keys.empty() ? "none" : join_names(keys);
}

std::string list_gids(const PortFacts& facts) {
    std::vector<std::string> entries;
    for (const GidEntry& entry : facts.gids) {
        const char* version = facts.kind != PortKind::kRoce ? "" : entry.is_roce_v2 ? ", v2" : ", v1";
        entries.push_back(std::to_string(entry.index) + " (" + IpAddress{entry.gid}.to_string() + version +
                          ")");
    }
    return entries.empty() ? "none" : join_names(entries);
}

// The first full membership of the wanted partition, or of any; failing that, the first limited one.
std::optional<std::uint16_t> find_pkey_index(const PortFacts& facts, std::optional<std::uint16_t> wanted) {
    std::optional<std::uint16_t> limited;
    for (std::size_t index = 0; index < facts.pkeys.size(); ++index) {
        const std::uint16_t partition = partition_of(facts.pkeys[index]);
        if (partition == 0 || (wanted && partition != partition_of(*wanted))) continue;
        if ((facts.pkeys[index] & kFullMember) != 0) return index;
        if (!limited) limited = index;
    }
    return limited;
}

const GidEntry* find_gid(const PortFacts& facts, int index) {
    for (const GidEntry& entry : facts.gids) {
        if (entry.index == index) return &entry;
    }
    return nullptr;
}

std::optional<SkippedPort> why_not_built(const PortFacts& facts, PortKind kind) {
    if ((kind == PortKind::kRoce && BTL_RDMA_HAVE_ROCE == 0) ||
        (kind == PortKind::kIwarp && BTL_RDMA_HAVE_IWARP == 0)) {
        return SkippedPort{facts.name(), SkipCause::kNotBuilt,
                           std::string("the plugin was built without ") + to_string(kind)};
    }
    return std::nullopt;
}

// Naming an IPoIB interface also names its partition.
std::optional<std::uint16_t> wanted_pkey(const PortFacts& facts, std::span<const NetworkInterface> interfaces,
                                         const PortFilter& filter, const DiscoverySettings& settings) {
    if (settings.pkey) return settings.pkey;
    for (const NetworkInterface* interface : interfaces_of(facts, interfaces)) {
        if (interface->pkey != 0 && filter.asks_for(*interface)) return interface->pkey;
    }
    return std::nullopt;
}

// Chooses the port's GID and partition. Returns why the port cannot be used, if it cannot.
std::optional<SkippedPort> address_infiniband(Port& port, const PortFacts& facts,
                                              std::optional<std::uint16_t> pkey,
                                              std::optional<int> gid_index) {
    constexpr std::uint16_t kDefaultPkey = 0xffff;
    if (const std::optional<std::uint16_t> pkey_index = find_pkey_index(facts, pkey)) {
        port.pkey = facts.pkeys[*pkey_index];
    } else if (why_inactive(facts)) {
        port.pkey = pkey.value_or(kDefaultPkey) | kFullMember;  // only a subnet manager fills the table
    } else {
        return SkippedPort{
            facts.name(), SkipCause::kNoPartition,
            pkey ? "it lacks partition key " + pkey_text(*pkey) + "; it has " + list_pkeys(facts)
                 : "it is a member of no partition"};
    }
    if (facts.gids.empty()) return SkippedPort{facts.name(), SkipCause::kNoGid, "it has no GID"};
    // An index meant for the host's RoCE ports must not cost it its InfiniBand ones.
    const GidEntry* gid = find_gid(facts, gid_index.value_or(0));
    if (gid == nullptr) gid = &facts.gids.front();
    port.gid = gid->gid;
    port.gid_index = gid->index;
    return std::nullopt;
}

void update_infiniband(Port& port, const PortFacts& facts) {
    const std::optional<std::uint16_t> pkey_index = find_pkey_index(facts, port.pkey);
    port.is_up = port.is_up && pkey_index;
    port.pkey_index = pkey_index.value_or(0);
    // The port's GUID stays, but its subnet manager may change the prefix.
    const auto gid = std::ranges::find_if(
        facts.gids, [&](const GidEntry& entry) { return entry.gid == with_prefix_of(entry.gid, port.gid); });
    if (gid != facts.gids.end()) {
        port.gid = gid->gid;
        port.gid_index = gid->index;
    }
    port.lid = facts.attributes.lid;
    port.sm_lid = facts.attributes.sm_lid;
    port.sm_service_level = facts.attributes.sm_sl;
    port.requires_grh = (facts.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
}

// An address that is removed and added again may get another entry. RoCE v2 is preferred, as at the start.
void update_gid_index(AddressBinding& binding, const IpAddress& address, const PortFacts& facts) {
    const GidEntry* best = nullptr;
    for (const GidEntry& entry : facts.gids) {
        const bool is_elsewhere =
            entry.interface_index != 0 && entry.interface_index != binding.interface_index;
        if (entry.gid != address.bytes || is_elsewhere) continue;
        if (best == nullptr || (entry.is_roce_v2 && !best->is_roce_v2)) best = &entry;
    }
    if (best != nullptr) binding.gid_index = best->index;
}

// How many members of a bond carry traffic; 1 for any other interface.
std::uint8_t bond_members_of(const PortFacts& facts, const NetworkInterface& interface,
                             std::span<const NetworkInterface> all) {
    const auto parent = std::ranges::find(all, interface.vlan_parent, &NetworkInterface::index);
    const std::string& name =
        interface.vlan_parent != 0 && parent != all.end() ? parent->name : interface.name;
    const std::string directory = facts.sysfs_root + "/class/net/" + name + "/bonding/";
    if (read_attribute(directory + "mode").starts_with("active-backup")) return 1;
    std::istringstream members(read_attribute(directory + "slaves"));
    return std::clamp<std::ptrdiff_t>(std::distance(std::istream_iterator<std::string>(members), {}), 1,
                                      kMaxBondMembers);
}

}  // namespace

std::optional<SkippedPort> why_inactive(const PortFacts& facts) {
    if (facts.attributes.state == IBV_PORT_ACTIVE) return std::nullopt;
    if (facts.kind == PortKind::kInfiniBand && facts.attributes.state == IBV_PORT_INIT) {
        return SkippedPort{facts.name(), SkipCause::kNotActive,
                           "the port is not active: its link is up, but no subnet manager has configured it"};
    }
    return SkippedPort{facts.name(), SkipCause::kNotActive, "the port is down"};
}

void update_port(Port& port, const PortFacts& facts) {
    port.is_up = !why_inactive(facts);
    const ibv_mtu mtu = facts.attributes.active_mtu;
    if (mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096) port.mtu = mtu;
    port.megabits_per_second = megabits_per_second(facts.attributes);
    if (port.kind == PortKind::kInfiniBand) update_infiniband(port, facts);
    if (port.kind != PortKind::kRoce || port.is_gid_index_forced) return;
    for (std::size_t index = 0; index < port.addresses.size(); ++index)
        update_gid_index(port.bindings[index], port.addresses[index], facts);
}

std::variant<Port, SkippedPort> choose_port(const PortFacts& facts,
                                            std::span<const NetworkInterface> interfaces,
                                            const PortFilter& filter, const DiscoverySettings& settings) {
    if (!facts.kind)
        return SkippedPort{facts.name(), SkipCause::kUnknownKind, "it is neither InfiniBand, RoCE nor iWARP"};
    if (auto fault = why_not_built(facts, *facts.kind)) return *fault;
    if (auto fault = why_inactive(facts); fault && !settings.keeps_down_ports) return *fault;
    std::vector<PortAddress> addresses = addresses_of(facts, interfaces, settings.gid_index);
    if (!filter.admit(facts, interfaces, addresses))
        return SkippedPort{facts.name(), SkipCause::kFiltered, filter.reason()};

    constexpr std::uint32_t kSafeMessageBytes = 1U << 30;
    Port port;
    port.device_name = facts.device_name;
    port.number = facts.number;
    port.kind = *facts.kind;
    port.max_message_bytes =
        facts.attributes.max_msg_sz != 0 ? facts.attributes.max_msg_sz : kSafeMessageBytes;
    port.is_gid_index_forced = port.kind == PortKind::kRoce && settings.gid_index;
    if (port.kind == PortKind::kInfiniBand) {
        const std::optional<std::uint16_t> pkey = wanted_pkey(facts, interfaces, filter, settings);
        if (auto fault = address_infiniband(port, facts, pkey, settings.gid_index)) return *fault;
        // A connection made by IP address joins the partition of that address's interface.
        std::erase_if(addresses, [&](const PortAddress& address) {
            return address.interface->pkey != 0 &&
                   partition_of(address.interface->pkey) != partition_of(port.pkey);
        });
    } else if (addresses.empty() && port.kind == PortKind::kRoce && settings.gid_index) {
        return SkippedPort{facts.name(), SkipCause::kBadGidIndex,
                           "btl_rdma_gid_index " + std::to_string(*settings.gid_index) +
                               " is not a usable entry; it has " + list_gids(facts)};
    } else if (addresses.empty()) {
        return SkippedPort{facts.name(), SkipCause::kNoAddress, "its network interface has no IP address"};
    }
    for (const PortAddress& each : best_addresses(addresses)) {
        port.addresses.push_back(each.address);
        port.bindings.push_back({each.interface->name, each.interface->index,
                                 port.kind == PortKind::kRoce ? each.gid_index : port.gid_index});
        if (port.kind != PortKind::kInfiniBand && port.addresses.size() == 1)
            port.bond_members = bond_members_of(facts, *each.interface, interfaces);
    }
    update_port(port, facts);
    return port;
}

void check_table_settings(std::span<const PortFacts> ports, const DiscoverySettings& settings) {
    std::string pkeys;
    std::string gids;
    bool pkey_fits = false;
    bool gid_fits = false;
    for (const PortFacts& port : ports) {
        if (!port.kind || why_not_built(port, *port.kind) || why_inactive(port)) continue;
        if (settings.pkey && port.kind == PortKind::kInfiniBand) {
            pkey_fits |= find_pkey_index(port, settings.pkey).has_value();
            pkeys += (pkeys.empty() ? "on " : "; on ") + port.name() + " " + list_pkeys(port);
        }
        if (settings.gid_index && port.kind != PortKind::kIwarp) {
            gid_fits |= find_gid(port, *settings.gid_index) != nullptr;
            gids += (gids.empty() ? "on " : "; on ") + port.name() + " " + list_gids(port);
        }
    }
    if (settings.pkey && !pkey_fits && !pkeys.empty())
        throw ParameterError("pkey", pkey_text(*settings.pkey), pkeys);
    if (settings.gid_index && !gid_fits && !gids.empty())
        throw ParameterError("gid_index", std::to_string(*settings.gid_index), gids);
}

}  // namespace btl_rdma
