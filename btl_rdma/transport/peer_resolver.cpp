#include "btl_rdma/transport/peer_resolver.hpp"

namespace btl_rdma {
namespace {

// A device's atomics are atomic only against that same device, which the node's own ranks must reach too.
AtomicsMode choose_atomics_mode(const Fabric& fabric, const TransportSettings& settings) {
    const bool is_possible = fabric.devices.size() == 1 &&
                             fabric.devices.front()->limits.atomic_cap != IBV_ATOMIC_NONE &&
                             settings.connect.loopback;
    return is_possible && !settings.emulate_atomics ? AtomicsMode::kByDevice : AtomicsMode::kEmulated;
}

}  // namespace

PeerResolver::PeerResolver(const Fabric& fabric, const TransportSettings& settings, Runtime& runtime,
                           const Connections& connections, BiasedLock& lock, EndpointTable& endpoints)
    : settings_(settings),
      runtime_(runtime),
      connections_(connections),
      lock_(lock),
      endpoints_(endpoints),
      atomics_mode_(choose_atomics_mode(fabric, settings)) {}

std::vector<std::uint8_t> PeerResolver::own_modex() const {
    ModexEntry modex = connections_.modex();
    modex.transport = {static_cast<std::uint8_t>(atomics_mode_)};
    return encode(modex);
}

std::optional<PeerRoutes> PeerResolver::look_up(PeerName name, bool same_host) {
    const std::optional<std::vector<std::uint8_t>> bytes =
        name == settings_.self.loopback_name() ? own_modex() : runtime_.fetch_modex(name);
    if (!bytes) return std::nullopt;
    auto modex = std::make_shared<const ModexEntry>(decode_modex(*bytes, settings_.host));
    std::vector<Route> routes = connections_.routes(name, *modex, same_host);
    if (routes.empty()) return std::nullopt;
    return PeerRoutes{std::move(modex), std::move(routes)};
}

// The routes are not kept, since most peers that are added are never addressed.
bool PeerResolver::is_reachable(const Peer& peer, bool same_host) {
    return must_put_off_fetch(peer) || look_up(peer.name, same_host);
}

void PeerResolver::resolve_now_or_later(Peer& peer) {
    if (!must_put_off_fetch(peer)) return resolve(peer);
    lock_.with([&](const Locked& proof) { endpoints_.find_or_add(proof, peer).ask_for_routes(); });
}

void PeerResolver::resolve(Peer& peer) {
    if (is_finishing_)
        return lock_.with(
            [&](const Locked& proof) { endpoints_.find_or_add(proof, peer).on_connect_failed(true); });
    std::optional<PeerRoutes> routes;
    std::string problem = peer.is_out_of_reach
                              ? "with btl_rdma_loopback=0, messages within a host need the shared-memory BTL"
                              : "no port of this host has a route to it. Check the addresses of both hosts";
    try {
        routes = look_up(peer.name, peer.same_host);
    } catch (const Error& error) {
        problem = error.what();
    }
    lock_.with([&](const Locked& proof) {
        Endpoint& endpoint = endpoints_.find_or_add(proof, peer);
        if (endpoint.routes() != nullptr) return;  // another thread was faster
        routes ? endpoint.set_routes(std::move(*routes)) : endpoint.fail_permanently(problem);
    });
    peer.is_resolved.store(true, std::memory_order_release);
}

}  // namespace btl_rdma
