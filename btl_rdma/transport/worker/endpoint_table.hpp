#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "btl_rdma/transport/endpoint/endpoint.hpp"

namespace btl_rdma {

// Owns the peers and their endpoints, none of which ever moves. An endpoint is made when its peer is first
// addressed or connects, and is reached only with proof that the transport's lock is held.
class EndpointTable {
  public:
    // The references are passed on to each endpoint.
    EndpointTable(PeerName self, SendPools& pools, RingTable& rings, WindowTable& windows,
                  DeferredWork& deferred, ReconcileQueue& reconcile, Statistics& statistics)
        : self_(self),
          pools_(pools),
          rings_(rings),
          windows_(windows),
          deferred_(deferred),
          reconcile_(reconcile),
          statistics_(statistics) {}

    // Any thread may call this. It has a mutex of its own, since Open MPI adds peers under locks that its
    // callbacks take.
    Peer& peer(PeerName name) {
        const std::lock_guard lock(peers_mutex_);
        const auto [entry, is_new] = peers_.try_emplace(name.packed());
        if (is_new) entry->second.name = name;
        return entry->second;
    }

    // Null if the peer has no endpoint yet.
    static Endpoint* find(const Locked& /*proof*/, Peer& peer) { return static_cast<Entry&>(peer).endpoint; }
    Endpoint& find_or_add(const Locked& proof, Peer& peer) {
        if (Endpoint* found = find(proof, peer)) return *found;
        const Endpoint::Role role = peer.name == self_ ? Endpoint::Role::kPassive : Endpoint::Role::kActive;
        all_.push_back(std::make_unique<Endpoint>(peer, role, pools_, rings_, windows_, deferred_, reconcile_,
                                                  statistics_));
        return *(static_cast<Entry&>(peer).endpoint = all_.back().get());
    }
    [[nodiscard]] std::span<const std::unique_ptr<Endpoint>> all(const Locked& /*proof*/) const {
        return all_;
    }

    // The endpoints that have a primary connection, started or not.
    [[nodiscard]] std::span<Endpoint* const> connected(const Locked& /*proof*/) const { return connected_; }
    void note_connected(const ServiceGuard& /*proof*/, Endpoint& endpoint) {
        connected_.push_back(&endpoint);
    }
    void note_disconnected(const ServiceGuard& /*proof*/, Endpoint& endpoint) {
        std::erase(connected_, &endpoint);
    }

  private:
    struct Entry : Peer {
        Endpoint* endpoint = nullptr;
    };

    PeerName self_;
    SendPools& pools_;
    RingTable& rings_;
    WindowTable& windows_;
    DeferredWork& deferred_;
    ReconcileQueue& reconcile_;
    Statistics& statistics_;

    std::mutex peers_mutex_;
    std::unordered_map<std::uint64_t, Entry> peers_;
    std::vector<std::unique_ptr<Endpoint>> all_;
    std::vector<Endpoint*> connected_;
};

}  // namespace btl_rdma
