#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/transport/endpoint/peer_routes.hpp"
#include "btl_rdma/transport/rma/rail.hpp"

namespace btl_rdma {

// Chooses the rails for one peer's transfers that have GPU memory at either end. The best rail joins the
// devices that are nearest to the GPUs, even if it is none that host memory would take. Where no route does
// both, the end that is read comes first, since reads suffer most from a long way over the PCI bus.
class GpuRails {
  public:
    // A transfer waits so long for a better rail than those that are connected.
    static constexpr Clock::duration kPatience = std::chrono::seconds(2);

    // The local devices on which to register the transfer's buffer, whose GPU is `nearest` to those devices.
    // For host memory that is 0. `rails` are those that can take stripes now.
    DeviceSet plan(const PeerRoutes& routes, std::span<Rail* const> rails, const Transfer& transfer,
                   DeviceSet nearest);

    struct Choice {
        std::span<Rail* const> rails;  // none if the transfer has to wait, or no rail has keys for it
        bool has_to_wait = false;
        bool wants_more = false;  // `wants` has become true for further routes
    };
    // Moves the best of `rails` to the front, and returns those.
    Choice choose(const PeerRoutes& routes, std::span<Rail*> rails, const Transfer& transfer,
                  Clock::time_point now);

    // Whether a transfer has asked for a connection on the route, and whether one could be made.
    [[nodiscard]] bool wants(const Route& route) const { return wanted_.test(index_of(route)); }
    [[nodiscard]] bool is_unreachable(const Route& route) const { return unreachable_.test(index_of(route)); }
    // Whether an attempt has failed for the route's own fault, and not for a passing shortage or delay.
    [[nodiscard]] bool is_broken(const Route& route) const { return broken_.test(index_of(route)); }
    void note_failed(const Route& route, bool is_to_blame);
    void note_started(std::uint8_t local_port, std::uint8_t remote_port);

    // A device of the peer on which a key would give later messages a better rail. Each is named once for
    // each connection that starts.
    [[nodiscard]] std::optional<std::uint8_t> key_to_ask_for() const;
    void note_asked(std::uint8_t device) { asked_keys_ |= only_device(device); }

  private:
    class Selection;

    static std::size_t index_of(const Route& route) {
        return route.local_port * kMaxPorts + route.remote_port;
    }

    std::bitset<kMaxPorts * kMaxPorts> wanted_;
    std::bitset<kMaxPorts * kMaxPorts> unreachable_;
    std::bitset<kMaxPorts * kMaxPorts> broken_;
    std::optional<Clock::time_point> waiting_since_;
    DeviceSet lacking_keys_ = 0;
    DeviceSet asked_keys_ = 0;
};

}  // namespace btl_rdma
