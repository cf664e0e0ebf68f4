#include "btl_rdma/transport/service/rail_keeper.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

std::uint32_t speed_of(const RcConnection& connection) {
    return connection.rail().traits().megabits_per_second;
}

bool leads_to_atomics(const PeerRoutes& routes, const Route& route) {
    return routes.modex->ports.at(route.remote_port).device_index == routes.atomics_device();
}

}  // namespace

std::vector<Route> RailKeeper::missing_routes(const ServiceGuard& /*proof*/, Endpoint& endpoint,
                                              Connections& connections) {
    watch_atomics(endpoint);
    if (!endpoint.is_in_use()) return {};
    const ConnectionSet& present = endpoint.connections();
    const PeerRoutes& routes = *endpoint.routes();
    std::vector<Route> missing;
    for (const Route& route : routes.routes) {
        if (present.serves(route, connections.slot_of(endpoint.peer().name, route))) continue;
        const bool is_wanted_rail =
            route.is_rail &&
            (present.wants_rails() || present.misses(route) ||
             is_much_slower(speed_of(*present.primary()), connections.speed_of(*routes.modex, route)));
        if (is_wanted_rail || endpoint.wants_for_gpu(route) ||
            (endpoint.lacks_rail_for_atomic() && leads_to_atomics(routes, route)))
            missing.push_back(route);
    }
    return missing;
}

// No other device may do those atomics, so they cannot move to another rail as all else does.
void RailKeeper::watch_atomics(Endpoint& endpoint) {
    if (!endpoint.lacks_rail_for_atomic() || endpoint.state().has_failed()) {
        atomics_waiting_since_.erase(&endpoint);
        return;
    }
    const PeerRoutes& routes = *endpoint.routes();
    const bool has_route = std::ranges::any_of(
        routes.routes, [&](const Route& route) { return leads_to_atomics(routes, route); });
    const Clock::time_point since = atomics_waiting_since_.try_emplace(&endpoint, Clock::now()).first->second;
    if (has_route && Clock::now() - since < timeout_) return come_back_to(endpoint);
    const auto port =
        std::ranges::find(routes.modex->ports, routes.atomics_device(), &PortDescription::device_index);
    endpoint.fail_permanently("its atomics are done by " +
                              (port != routes.modex->ports.end() ? port->device_name : "a device") +
                              ", which cannot be reached. Check that port; with btl_rdma_atomics=emulated, "
                              "atomics take any rail");
}

void RailKeeper::come_back_to(Endpoint& endpoint) {
    if (due_.empty()) {
        timer_.set(std::chrono::seconds(1), [this] {
            const ServiceGuard guard(lock_);
            for (Endpoint* each : std::exchange(due_, {})) each->schedule_reconcile();
        });
    }
    due_.insert(&endpoint);
}

// Messages leave a fallback as soon as a fast rail has been proven. The close loses nothing, and the next
// primary connection takes the best route.
void RailKeeper::on_started(const ServiceGuard& proof, const RcConnection& connection) {
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    if (connection.ends().initiator && endpoint.is_in_use() &&
        is_much_slower(speed_of(*endpoint.connections().primary()), speed_of(connection)))
        endpoint.ask_to_close(proof);
}

// If the peer noticed the fault first, this end saw only a disconnect, and learns here that the rail is dead.
void RailKeeper::on_route_failed(const ServiceGuard& proof, const Endpoint& endpoint, const Route& route,
                                 Clock::time_point probed) {
    if (endpoint.is_in_use() && endpoint.connections().misses(route))
        faults_.on_route_dead(proof, endpoint, fabric_.ports.at(route.local_port), route.remote_port, probed);
}

}  // namespace btl_rdma
