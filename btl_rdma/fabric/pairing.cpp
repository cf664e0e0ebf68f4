#include "btl_rdma/fabric/pairing.hpp"

#include <algorithm>
#include <tuple>

namespace btl_rdma {
namespace {

// Why two ports are thought to reach each other, best first.
enum class Reach { kItself, kSubnet, kRouted, kLinkLocal, kInfiniBandRouter };

// Whether nothing shows that the two ports are wired to each other at all.
bool is_guess(Reach reach) { return reach >= Reach::kLinkLocal; }

const Gid& identity(const PortDescription& port, std::uint8_t address) {
    return port.kind == PortKind::kInfiniBand ? port.gid : port.addresses[address].bytes;
}

struct Candidate {
    Route route;
    Reach reach;
    const Port* local;
    const PortDescription* remote;
    int speed_class = 0;

    [[nodiscard]] bool has_like_names() const {
        return local->device_name == remote->device_name && local->number == remote->number;
    }
    // The default prefix and a default route say nothing of the cabling. On a cluster whose rails are not
    // joined, only like-named ports share a switch.
    [[nodiscard]] bool may_cross_rails() const {
        const bool is_vouched_for = reach == Reach::kSubnet &&
                                    !(local->kind == PortKind::kInfiniBand &&
                                      has_default_prefix(local->gid) && has_default_prefix(remote->gid)) &&
                                    !route.is_late;
        return !is_vouched_for && !has_like_names();
    }

    // A smaller value is better, here and in `order`. The peer computes the same values for this pair of
    // ports.
    [[nodiscard]] auto quality() const {
        return std::tuple(reach == Reach::kInfiniBandRouter, speed_class, route.is_late, reach,
                          may_cross_rails(), local->distance + remote->distance,
                          -std::int64_t{route.megabits_per_second}, local->kind);
    }
    [[nodiscard]] auto order() const {
        const Gid& here = identity(*local, route.local_address);
        const Gid& there = identity(*remote, route.remote_address);
        // Like-named ports are the likeliest to share a switch.
        return std::tuple(quality(), route.local_address + route.remote_address,
                          local->device_name != remote->device_name, local->number != remote->number,
                          std::min(here, there), std::max(here, there));
    }
};

bool share_subnet(const IpAddress& one, const IpAddress& other) {
    return one.subnet_contains(other) && other.subnet_contains(one);
}

bool share_partition(std::uint16_t one, std::uint16_t other) {
    const bool both_limited = partition_of(one) != 0 && ((one | other) & kFullMember) == 0;
    return partition_of(one) == partition_of(other) && !both_limited;
}

// RoCE and iWARP on one network interface have the same addresses.
bool share_wire(const PortDescription& one, const PortDescription& other) {
    if (&one == &other) return true;
    return one.kind != other.kind &&
           std::find_first_of(one.addresses.begin(), one.addresses.end(), other.addresses.begin(),
                              other.addresses.end()) != one.addresses.end();
}

class Search {
  public:
    Search(std::span<const Port> local, std::span<const PortDescription> remote,
           const PairingOptions& options)
        : local_(local), remote_(remote), options_(options) {}

    // Each step looks only at ports for which the earlier ones found nothing better.
    std::vector<Candidate> run() && {
        if (options_.same_host) each_pair(&Search::try_itself);
        if (std::ranges::any_of(found_, [](const Candidate& each) { return !each.route.is_late; }))
            return std::move(found_);
        each_pair(&Search::try_subnet);
        each_pair(&Search::try_routes);
        each_pair(&Search::try_link_local);
        const auto is_infiniband = [](const Candidate& each) {
            return each.local->kind == PortKind::kInfiniBand && !each.route.is_late;
        };
        if (std::none_of(found_.begin(), found_.end(), is_infiniband)) each_pair(&Search::try_router);
        return std::move(found_);
    }

  private:
    void each_pair(void (Search::*attempt)(const Port&, const PortDescription&)) {
        for (const Port& here : local_) {
            const bool is_infiniband = here.kind == PortKind::kInfiniBand;
            if (!is_infiniband && options_.same_host && !options_.ethernet_loopback) continue;
            for (const PortDescription& there : remote_) {
                if (here.kind == there.kind && (!is_infiniband || share_partition(here.pkey, there.pkey)))
                    (this->*attempt)(here, there);
            }
        }
    }

    // Adds each local address that `fits` a remote one, with the first such. Returns whether there was any.
    template <class Fits>
    bool add_addresses(const Port& here, const PortDescription& there, Reach reach, Fits fits) {
        const std::size_t before = found_.size();
        for (std::size_t mine = 0; mine < here.addresses.size(); ++mine) {
            for (std::size_t theirs = 0; theirs < there.addresses.size(); ++theirs) {
                const IpAddress& destination = there.addresses[theirs];
                // A loopback address, or one that this host has too, would lead back to this host.
                const bool is_own =
                    destination.is_loopback() || destination.bytes == here.addresses[mine].bytes;
                if ((is_own && !options_.same_host) || !fits(mine, destination)) continue;
                add(here, there, reach, mine, theirs);
                if (reach != Reach::kSubnet || here.kind == PortKind::kInfiniBand) return true;
                break;
            }
        }
        return found_.size() > before;
    }

    void add(const Port& here, const PortDescription& there, Reach reach, std::uint8_t mine,
             std::uint8_t theirs) {
        const Route route{.local_port = static_cast<std::uint8_t>(&here - local_.data()),
                          .remote_port = static_cast<std::uint8_t>(&there - remote_.data()),
                          .local_address = mine,
                          .remote_address = theirs,
                          .is_late = !here.is_up || !there.is_up,
                          .local_device = here.device_index};
        found_.push_back({route, reach, &here, &there});
    }

    // InfiniBand needs no IP address, but RDMA CM is best served by a matching pair.
    void add_infiniband(const Port& here, const PortDescription& there, Reach reach) {
        const auto fits = [&](std::size_t mine, const IpAddress& other) {
            return share_subnet(here.addresses[mine], other);
        };
        if (!add_addresses(here, there, reach, fits)) add(here, there, reach, 0, 0);
    }

    [[nodiscard]] bool has_better(const PortDescription& port, Reach reach) const {
        return std::any_of(found_.begin(), found_.end(), [&](const Candidate& each) {
            return each.reach < reach && !each.route.is_late && (each.local == &port || each.remote == &port);
        });
    }

    void try_itself(const Port& here, const PortDescription& there) {
        if (here.device_name != there.device_name || here.number != there.number) return;
        if (here.kind == PortKind::kInfiniBand) return add_infiniband(here, there, Reach::kItself);
        add_addresses(here, there, Reach::kItself, [&](std::size_t mine, const IpAddress& other) {
            return here.addresses[mine].bytes == other.bytes;
        });
    }

    void try_subnet(const Port& here, const PortDescription& there) {
        if (here.kind == PortKind::kInfiniBand) {
            // A port learns its prefix only from the subnet manager.
            if (in_same_subnet(here.gid, there.gid) || !here.is_up || !there.is_up)
                add_infiniband(here, there, Reach::kSubnet);
            return;
        }
        add_addresses(here, there, Reach::kSubnet, [&](std::size_t mine, const IpAddress& other) {
            return !other.is_link_local() && share_subnet(here.addresses[mine], other);
        });
    }

    void try_routes(const Port& here, const PortDescription& there) {
        if (here.kind == PortKind::kInfiniBand) return;
        if (has_better(here, Reach::kRouted) && has_better(there, Reach::kRouted)) return;
        add_addresses(here, there, Reach::kRouted, [&](std::size_t mine, const IpAddress& other) {
            const IpAddress& source = here.addresses[mine];
            return source.is_v4() == other.is_v4() && !source.is_link_local() && !other.is_link_local() &&
                   options_.has_route(source, here.bindings[mine].interface_index, other);
        });
    }

    void try_link_local(const Port& here, const PortDescription& there) {
        if (here.kind == PortKind::kInfiniBand) return;
        if (has_better(here, Reach::kLinkLocal) || has_better(there, Reach::kLinkLocal)) return;
        add_addresses(here, there, Reach::kLinkLocal, [&](std::size_t mine, const IpAddress& other) {
            return other.is_link_local() && share_subnet(here.addresses[mine], other);
        });
    }

    void try_router(const Port& here, const PortDescription& there) {
        if (here.kind == PortKind::kInfiniBand && here.is_up && there.is_up)
            add_infiniband(here, there, Reach::kInfiniBandRouter);
    }

    std::span<const Port> local_;
    std::span<const PortDescription> remote_;
    const PairingOptions& options_;
    std::vector<Candidate> found_;
};

// A port that is down is assumed to become as fast as its partner, or as the fastest pair.
void class_by_speed(std::span<Candidate> candidates) {
    const auto speed_of = [](const PortDescription& port) {
        return port.is_up ? port.megabits_per_second : UINT32_MAX;
    };
    std::uint32_t fastest = 1;
    for (Candidate& each : candidates) {
        each.route.megabits_per_second = std::min(speed_of(*each.local), speed_of(*each.remote));
        if (!each.route.is_late && each.reach != Reach::kInfiniBandRouter)
            fastest = std::max(fastest, each.route.megabits_per_second);
    }
    for (Candidate& each : candidates) {
        if (each.route.megabits_per_second == UINT32_MAX) each.route.megabits_per_second = fastest;
        each.speed_class = speed_class(each.route.megabits_per_second, fastest);
    }
}

bool can_join(std::span<const Candidate> rails, const Candidate& next) {
    if (!rails.empty() && !rails.front().route.is_late &&
        is_much_slower(next.route.megabits_per_second, rails.front().route.megabits_per_second))
        return false;
    if (!rails.empty() && is_guess(next.reach) && next.reach != rails.front().reach) return false;
    return std::none_of(rails.begin(), rails.end(), [&](const Candidate& rail) {
        return share_wire(*rail.local, *next.local) || share_wire(*rail.remote, *next.remote);
    });
}

bool shares_adapter(std::span<const Candidate> rails, const Candidate& next) {
    return std::any_of(rails.begin(), rails.end(), [&](const Candidate& rail) {
        return rail.local->device_name == next.local->device_name ||
               rail.remote->device_name == next.remote->device_name;
    });
}

// Moves the rails to the front of the sorted candidates, and returns their number.
std::size_t pick_rails(std::vector<Candidate>& candidates) {
    for (auto rest = candidates.begin();; ++rest) {
        const std::span<const Candidate> rails(candidates.begin(), rest);
        auto best = std::find_if(rest, candidates.end(),
                                 [&](const Candidate& next) { return can_join(rails, next); });
        if (best == candidates.end()) return rails.size();
        const auto separate = std::find_if(best, candidates.end(), [&](const Candidate& next) {
            return next.quality() == best->quality() && can_join(rails, next) && !shares_adapter(rails, next);
        });
        if (separate != candidates.end()) best = separate;
        best->route.is_rail = true;
        std::rotate(rest, best, best + 1);
    }
}

void spread_equals(std::span<Candidate> rails, std::uint32_t spread) {
    for (auto first = rails.begin(); first != rails.end();) {
        const auto last = std::find_if(
            first, rails.end(), [&](const Candidate& rail) { return rail.quality() != first->quality(); });
        std::rotate(first, first + spread % (last - first), last);
        first = last;
    }
}

}  // namespace

std::vector<Route> pair_ports(std::span<const Port> local, std::span<const PortDescription> remote,
                              const PairingOptions& options) {
    std::vector<Candidate> candidates = Search(local, remote, options).run();
    class_by_speed(candidates);
    std::stable_sort(candidates.begin(), candidates.end(), [](const Candidate& one, const Candidate& other) {
        return one.order() < other.order();
    });
    const std::size_t rail_count = pick_rails(candidates);
    spread_equals(std::span(candidates).first(rail_count), options.spread);
    std::vector<Route> routes(candidates.size());
    std::transform(candidates.begin(), candidates.end(), routes.begin(),
                   [](const Candidate& each) { return each.route; });
    // Further members come behind all other rails, so that the first connections go to separate ports.
    std::vector<Route> members;
    for (const Candidate& rail : std::span(candidates).first(rail_count)) {
        const std::uint8_t count =
            rail.reach == Reach::kItself ? 1 : std::min(rail.local->bond_members, rail.remote->bond_members);
        for (std::uint8_t member = 1; member < count; ++member)
            members.emplace_back(rail.route).bond_member = member;
    }
    routes.insert(routes.begin() + static_cast<std::ptrdiff_t>(rail_count), members.begin(), members.end());
    return routes;
}

}  // namespace btl_rdma
