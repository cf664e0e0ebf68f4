#pragma once

#include <atomic>

#include "btl_rdma/transport/rma/rail_devices.hpp"
#include "connect/peer_name.hpp"

namespace btl_rdma {

// Another process, as the transport's user knows it. Until the peer is addressed or connects, it costs no
// more than this. Any thread may use it.
struct Peer {
    PeerName name;
    std::atomic<bool> is_resolved{false};  // its modex entry has been fetched for its endpoint, or cannot be
    std::atomic<bool> has_connected{false};
    std::atomic<bool> same_host{false};
    std::atomic<bool> is_out_of_reach{false};  // no port reaches it, so only LocalAccess serves it
    RailDevices devices;
};

}  // namespace btl_rdma
