#include "btl_rdma/transport/peer_resolver.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

// A device's atomics are atomic only against that same device, so all ranks of the node name the same one,
// and must reach it themselves. The functions of one adapter are devices of their own, and the first is
// named. With several adapters atomics are emulated, since they could not follow the other traffic after a
// fault.
AtomicsDevice choose_atomics_device(const Fabric& fabric, const TransportSettings& settings) {
    if (settings.emulate_atomics || !settings.connect.loopback) return std::nullopt;
    const Device* named = nullptr;
    PortKind kind{};
    for (const Port& port : fabric.ports) {
        const Device* device = port.device;
        if (!port.is_up || device->is_retired || device == named) continue;
        // Ports of different kinds serve different networks, and a peer may be on only one of them.
        if (named != nullptr && port.kind != kind) return std::nullopt;
        kind = port.kind;
        const __be64 adapter = device->limits.sys_image_guid;
        if (device->limits.atomic_cap == IBV_ATOMIC_NONE) return std::nullopt;
        if (named != nullptr && (adapter == 0 || adapter != named->limits.sys_image_guid))
            return std::nullopt;
        if (named == nullptr || device->name < named->name) named = device;
    }
    return named != nullptr ? AtomicsDevice(named->index) : std::nullopt;
}

}  // namespace

PeerResolver::PeerResolver(const Fabric& fabric, const TransportSettings& settings, Runtime& runtime,
                           const Connections& connections, BiasedLock& lock, EndpointTable& endpoints)
    : settings_(settings),
      runtime_(runtime),
      connections_(connections),
      lock_(lock),
      endpoints_(endpoints),
      atomics_device_(choose_atomics_device(fabric, settings)) {}

std::vector<std::uint8_t> PeerResolver::own_modex() const {
    ModexEntry modex = connections_.modex();
    if (atomics_device_) modex.transport = {*atomics_device_};
    return encode(modex);
}

std::optional<PeerRoutes> PeerResolver::look_up(PeerName name, bool same_host) {
    const std::optional<std::vector<std::uint8_t>> bytes =
        name == settings_.self.loopback_name() ? own_modex() : runtime_.fetch_modex(name);
    if (!bytes) return std::nullopt;
    auto modex = std::make_shared<const ModexEntry>(decode_modex(*bytes, settings_.host));
    std::vector<Route> routes = connections_.routes(name, *modex, same_host);
    // A port that is down may stay so, and Open MPI must then be free to choose another transport.
    if (std::ranges::all_of(routes, &Route::is_late)) return std::nullopt;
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
            [&](const Locked& proof) { endpoints_.find_or_add(proof, peer).on_connect_failed(); });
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
