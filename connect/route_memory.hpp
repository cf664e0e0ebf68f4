// What this process has learnt of its routes. It is kept for each host, so that one peer's failure spares all
// the peers there.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "btl_rdma/base/clock.hpp"
#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// The processes of a host number its ports differently, so here a remote port goes by its name.
struct RouteName {
    RouteName(const ModexEntry& peer, std::uint8_t local, std::uint8_t remote)
        : host(peer.host), remote_port(peer.ports.at(remote).name()), local_port(local) {}
    RouteName(const ModexEntry& peer, const Route& route)
        : RouteName(peer, route.local_port, route.remote_port) {}

    std::string host;
    std::string remote_port;
    std::uint8_t local_port;

    auto operator<=>(const RouteName&) const = default;
};

class RouteMemory {
  public:
    explicit RouteMemory(const EventLoop& loop) : loop_(loop) {}

    // `address` is an index into the local port's addresses. Without it, the news holds for all of them.
    void note_failure(const RouteName& name, std::optional<std::uint8_t> address = std::nullopt);
    void note_success(const RouteName& name, std::uint32_t megabits_per_second,
                      std::optional<std::uint8_t> address = std::nullopt);
    // As the latest connection on the route found it, or 0 if there has been none.
    [[nodiscard]] std::uint32_t speed_of(const RouteName& name) const;
    // The kernel of the host has answered over the route.
    void note_heard(const RouteName& name) { records_[name].heard = loop_.now(); }
    [[nodiscard]] bool has_heard_since(const RouteName& name, Clock::time_point since) const;

    // Since when a route is in doubt, or nothing if it is not. A late route is in doubt until it has worked.
    [[nodiscard]] std::optional<Clock::time_point> doubted_since(const ModexEntry& peer,
                                                                 const Route& route) const;
    // Whether the route may be tried now although nothing needs it. The waits between the probes of a failed
    // route grow, and a true result uses up the turn of all peers on that host.
    bool take_turn_to_probe(const ModexEntry& peer, const Route& route);

    // Another connector or side channel has got through where this path's did not, as behind a firewall. For
    // a while, such paths come last for every peer.
    void demote(const Path& path);
    [[nodiscard]] bool is_demoted(const Path& path) const;

  private:
    struct Record {
        std::uint8_t failed_addresses = 0;      // a bit for each
        std::uint32_t megabits_per_second = 0;  // 0 until it has worked
        unsigned failures = 0;                  // since it last worked
        Clock::time_point failed;
        Clock::time_point next_probe;
        std::optional<Clock::time_point> heard;
    };

    const EventLoop& loop_;
    std::map<RouteName, Record> records_;
    std::map<std::pair<const Connector*, std::uint8_t>, Clock::time_point> demoted_until_;
};

}  // namespace btl_rdma::cpc
