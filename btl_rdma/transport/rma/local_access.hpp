#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/log.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/memory/window_table.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"
#include "connect/peer_name.hpp"

namespace btl_rdma {

// Puts, gets and atomics on the windows of this host's processes, where no port can loop back to them.
//
// They go over a Unix socket to a thread of the target. That thread never waits for the transport's lock, so
// an origin may wait for it from anywhere.
class LocalAccess {
  public:
    // `token` is that of this process's modex entry. Throws Error.
    LocalAccess(WindowTable& windows, std::uint64_t token, Log& log);
    ~LocalAccess();
    LocalAccess(const LocalAccess&) = delete;
    LocalAccess& operator=(const LocalAccess&) = delete;

    // Any thread. Throws Error if the peer does not listen.
    void connect(PeerName peer, std::uint64_t token);
    bool is_connected(PeerName peer);
    void disconnect(PeerName peer);
    // Any thread. Returns when it is done. Throws Error if the peer refused it or has ended.
    void carry_out(PeerName peer, const Transfer& transfer);

  private:
    struct Request;
    struct Socket {
        UniqueFd socket;
        std::uint64_t token;
    };

    void watch_listener();
    void accept_origin();
    void wait_for_descriptors();
    bool serve(int socket);

    WindowTable& windows_;
    std::uint64_t token_;
    std::mutex mutex_;
    std::map<PeerName, Socket> sockets_;
    // Only the serving thread uses the members below.
    UniqueFd listener_;
    UniqueFd spare_;  // given up to turn an origin away when the process has no other
    unsigned rests_ = 0;
    std::map<int, UniqueFd> origins_;
    std::unique_ptr<Request> request_;
    std::unique_ptr<ServiceThread> thread_;
};

}  // namespace btl_rdma
