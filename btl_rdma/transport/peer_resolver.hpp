#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "btl_rdma/transport/worker/endpoint_table.hpp"
#include "btl_rdma/transport/worker/settings.hpp"
#include "connect/connections.hpp"

namespace btl_rdma {

// Turns a peer's modex entry into the routes of its endpoint. It is used on application threads. Fetching an
// entry may block, so that is never done under the lock.
class PeerResolver {
  public:
    PeerResolver(const Fabric& fabric, const TransportSettings& settings, Runtime& runtime,
                 const Connections& connections, BiasedLock& lock, EndpointTable& endpoints);

    [[nodiscard]] bool emulates_atomics() const { return !atomics_device_; }
    [[nodiscard]] std::vector<std::uint8_t> own_modex() const;

    // Throws Error if the peer's entry cannot be understood.
    bool is_reachable(const Peer& peer, bool same_host);
    // Gives the peer an endpoint. The caller holds the lock only if it is a receive callback.
    void prepare(Peer& peer) {
        if (!peer.is_resolved.load(std::memory_order_acquire)) [[unlikely]] {
            resolve_now_or_later(peer);
        }
    }
    // Gives the peer's endpoint its routes, or fails it.
    [[gnu::cold]] void resolve(Peer& peer);
    // Nothing is fetched from now on, since the runtime may be gone.
    void begin_finishing() { is_finishing_ = true; }

  private:
    [[gnu::cold]] void resolve_now_or_later(Peer& peer);
    // A receive callback holds the lock. The peer that it answers has connected, and that connection serves
    // until `progress` has fetched the entry.
    [[nodiscard]] bool must_put_off_fetch(const Peer& peer) const {
        return peer.has_connected && lock_.may_be_in_callback();
    }
    std::optional<PeerRoutes> look_up(PeerName name, bool same_host);

    const TransportSettings& settings_;
    Runtime& runtime_;
    const Connections& connections_;
    BiasedLock& lock_;
    EndpointTable& endpoints_;
    AtomicsDevice atomics_device_;
    bool is_finishing_ = false;
};

}  // namespace btl_rdma
