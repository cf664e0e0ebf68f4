#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "connect/peer_name.hpp"

namespace btl_rdma {

class Channel;

// All that a peer costs until it is addressed or calls.
struct Peer {
    Channel* channel = nullptr;  // under the gate
    PeerName name;
    std::atomic<bool> is_introduced{false};  // its modex entry has been fetched for its channel, or cannot be
    std::atomic<bool> has_connected{false};
    std::atomic<bool> same_host{false};
    std::atomic<bool> is_out_of_reach{false};  // of every port, so that only LocalAccess serves it
};

// Has a lock of its own, since Open MPI adds peers under locks that its callbacks take. Peers never move.
class PeerDirectory {
  public:
    Peer& find_or_add(PeerName name) {
        const std::lock_guard lock(mutex_);
        const auto [entry, is_new] = peers_.try_emplace(name.packed());
        if (is_new) entry->second.name = name;
        return entry->second;
    }

  private:
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Peer> peers_;
};

}  // namespace btl_rdma
