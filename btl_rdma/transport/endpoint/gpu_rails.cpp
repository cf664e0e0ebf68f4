#include "btl_rdma/transport/endpoint/gpu_rails.hpp"

#include <algorithm>
#include <bit>

#include "btl_rdma/transport/rma/rail_devices.hpp"

namespace btl_rdma {
namespace {

// One end of a transfer.
struct End {
    DeviceSet with_keys;
    DeviceSet nearest;  // 0 for host memory

    [[nodiscard]] bool is_far(std::uint8_t device) const {
        return nearest != 0 && (nearest & only_device(device)) == 0;
    }
};

End remote_end_of(const Transfer& transfer) {
    return {devices_with_keys(transfer.remote_keys), transfer.window.nearest_to_gpu()};
}

}  // namespace

// The best of the rails that are connected and of the routes that could be.
class GpuRails::Selection {
  public:
    static constexpr unsigned kUseless = 8;

    Selection(const GpuRails& owner, const PeerRoutes& routes, std::span<Rail* const> rails,
              const Transfer& transfer, End local, End remote)
        : owner_(owner), routes_(routes), rails_(rails), transfer_(transfer), local_(local), remote_(remote) {
        for (const Route& route : routes.routes) {
            if (can_connect(route)) fastest_ = std::max(fastest_, route.megabits_per_second);
        }
        for (const Route& route : routes.routes) best_ = std::min(best_, cost_of(way_of(route), route));
        for (const Rail* rail : rails) best_ = std::min(best_, cost_of(way_of(*rail)));
    }

    [[nodiscard]] unsigned cost() const { return best_; }
    [[nodiscard]] bool is_best(const Rail& rail) const {
        return best_ != kUseless && cost_of(way_of(rail)) == best_;
    }
    [[nodiscard]] bool is_best(const Route& route) const {
        return best_ != kUseless && cost_of(way_of(route), route) == best_;
    }

    struct Devices {
        DeviceSet local = 0;
        DeviceSet remote = 0;
    };
    // The devices that the transfer is to take. It calls `on_route` for the routes among its ways: one for a
    // small transfer that has no rail yet, and for a large one those that add a port at both ends.
    template <class OnRoute>
    Devices devices(const OnRoute& on_route) const {
        Devices taken;
        const auto has_enough = [&] { return taken.local != 0 && transfer_.length < kStripingBytes; };
        const auto take = [&](const Way& way) {
            taken.local |= only_device(way.local);
            taken.remote |= only_device(way.remote);
        };
        for (const Rail* rail : rails_) {
            if (!has_enough() && is_best(*rail)) take(way_of(*rail));
        }
        for (const Route& route : routes_.routes) {
            if (has_enough()) break;
            const Way way = way_of(route);
            const bool is_apart =
                (taken.local & only_device(way.local)) == 0 && (taken.remote & only_device(way.remote)) == 0;
            if (!is_best(route) || !(route.is_rail || is_apart)) continue;
            take(way);
            on_route(route);
        }
        return taken;
    }
    [[nodiscard]] Devices devices() const {
        return devices([](const Route&) {});
    }

  private:
    struct Way {
        std::uint8_t local;
        std::uint8_t remote;
        std::uint32_t megabits_per_second;
    };

    static Way way_of(const Rail& rail) {
        return {rail.traits().local_device, rail.traits().remote_device, rail.traits().megabits_per_second};
    }
    [[nodiscard]] Way way_of(const Route& route) const {
        return {route.local_device, routes_.modex->ports[route.remote_port].device_index,
                route.megabits_per_second};
    }
    [[nodiscard]] bool can_connect(const Route& route) const {
        return !route.is_late && !owner_.is_unreachable(route);
    }

    [[nodiscard]] unsigned cost_of(const Way& way) const {
        if ((local_.with_keys & only_device(way.local)) == 0 ||
            (remote_.with_keys & only_device(way.remote)) == 0)
            return kUseless;
        const bool is_put = transfer_.kind == TransferKind::kPut;
        return (is_much_slower(way.megabits_per_second, fastest_) ? 4 : 0) +
               (local_.is_far(way.local) ? (is_put ? 2 : 1) : 0) +
               (remote_.is_far(way.remote) ? (is_put ? 1 : 2) : 0);
    }
    [[nodiscard]] unsigned cost_of(const Way& way, const Route& route) const {
        return can_connect(route) ? cost_of(way) : kUseless;
    }

    const GpuRails& owner_;
    const PeerRoutes& routes_;
    std::span<Rail* const> rails_;
    const Transfer& transfer_;
    End local_;
    End remote_;
    std::uint32_t fastest_ = 1;
    unsigned best_ = kUseless;
};

DeviceSet GpuRails::plan(const PeerRoutes& routes, std::span<Rail* const> rails, const Transfer& transfer,
                         DeviceSet nearest) {
    const End local{kAllDevices, nearest};
    const End remote = remote_end_of(transfer);
    const Selection possible(*this, routes, rails, transfer, local, remote);
    // A window has all the keys that it will ever have.
    if (possible.cost() != 0 && !transfer.window.exists()) {
        const Selection ideal(*this, routes, rails, transfer, local, {kAllDevices, remote.nearest});
        if (ideal.cost() < possible.cost()) lacking_keys_ |= ideal.devices().remote;
    }
    // If no rail has keys, the transfer is served, and any registration will do.
    const DeviceSet devices = possible.devices().local;
    return devices != 0 ? devices : nearest != 0 ? nearest : only_device(routes.routes.front().local_device);
}

GpuRails::Choice GpuRails::choose(const PeerRoutes& routes, std::span<Rail*> rails, const Transfer& transfer,
                                  Clock::time_point now) {
    const Keys& keys = *transfer.local_keys;
    const End local{keys.is_block() ? kAllDevices : devices_with_keys(keys.local),
                    keys.window.nearest_to_gpu()};
    const Selection selection(*this, routes, rails, transfer, local, remote_end_of(transfer));
    const auto others = std::ranges::partition(rails, [&](Rail* rail) { return selection.is_best(*rail); });
    Choice choice{rails.first(rails.size() - others.size())};
    choice.has_to_wait = choice.rails.empty() && selection.cost() != Selection::kUseless;
    waiting_since_ = choice.has_to_wait ? std::optional(waiting_since_.value_or(now)) : std::nullopt;
    selection.devices([&](const Route& route) {
        choice.wants_more = choice.wants_more || !wanted_.test(index_of(route));
        wanted_.set(index_of(route));
    });
    // The time is not started again, so the next best routes are left out as soon as they have been asked
    // for.
    if (now - waiting_since_.value_or(now) > kPatience) {
        for (const Route& route : routes.routes) {
            if (selection.is_best(route)) unreachable_.set(index_of(route));
        }
    }
    return choice;
}

void GpuRails::note_failed(const Route& route, bool is_to_blame) {
    unreachable_.set(index_of(route));
    if (is_to_blame) broken_.set(index_of(route));
}

void GpuRails::note_started(std::uint8_t local_port, std::uint8_t remote_port) {
    // One of the two ports may have been down, and so have failed its other routes too.
    if (is_unreachable({.local_port = local_port, .remote_port = remote_port})) {
        for (std::uint8_t other = 0; other < kMaxPorts; ++other) {
            unreachable_.reset(index_of({.local_port = local_port, .remote_port = other}));
            unreachable_.reset(index_of({.local_port = other, .remote_port = remote_port}));
        }
        broken_ &= unreachable_;
    }
    waiting_since_.reset();
    lacking_keys_ = asked_keys_ = 0;
}

std::optional<std::uint8_t> GpuRails::key_to_ask_for() const {
    const unsigned due = lacking_keys_ & ~asked_keys_;
    return due != 0 ? std::optional<std::uint8_t>(std::countr_zero(due)) : std::nullopt;
}

}  // namespace btl_rdma
