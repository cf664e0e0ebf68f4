#include "btl_rdma/transport/service/recovery.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace btl_rdma {
namespace {

constexpr std::chrono::milliseconds kWaitForAtomics{10};

bool awaits_atomic(const RcConnection* connection) {
    return connection->is_up() && connection->rail().has_atomic_in_flight();
}

}  // namespace

std::vector<RcConnection*> Recovery::recover(const ServiceGuard& proof, std::unique_ptr<RcConnection> lost) {
    Endpoint& endpoint = Endpoint::of(lost->endpoint());

    std::vector<RcConnection*> stopped = stop(proof, endpoint, *lost);
    drain(proof, endpoint, *lost);
    requeue(proof, endpoint, stopped);
    reconnect(proof, endpoint, stopped);
    if (!stopped.empty()) resync(proof, endpoint, *lost);

    std::erase(stopped, lost.get());
    receiver_.devices().destroy_connection(proof, std::move(lost));
    return stopped;
}

void Recovery::set_aside(const ServiceGuard& proof, RcConnection& connection) {
    if (connection.is_stopped()) return;
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    const std::array stopped{&connection};
    connection.set_aside(proof);
    requeue(proof, endpoint, stopped);
    reconnect(proof, endpoint, stopped);
    resync(proof, endpoint, connection);
}

// Moves the queue pair to the error state, after which nothing lands through it or leaves by it. A primary
// connection takes its secondary connections with it, and comes last in the result. One of those finds
// nothing left to stop when it gets here itself.
std::vector<RcConnection*> Recovery::stop(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost) {
    if (lost.is_stopped()) return {};
    // What has completed by now counts as done, and may name the cause.
    receiver_.drain_without_callbacks(proof);
    // An atomic cannot be redone, so one on a healthy rail gets the moment that it needs.
    const Clock::time_point patience = Clock::now() + kWaitForAtomics;
    while (lost.is_primary() && std::ranges::any_of(endpoint.connections().secondaries(), awaits_atomic) &&
           Clock::now() < patience)
        receiver_.drain_without_callbacks(proof);
    std::vector<RcConnection*> stopped;
    if (lost.is_primary()) {
        const auto secondaries = endpoint.connections().secondaries();
        stopped.assign(secondaries.begin(), secondaries.end());
    }
    stopped.push_back(&lost);
    for (RcConnection* connection : stopped) connection->stop(proof);
    return stopped;
}

// Polls the queue pair's last completions, which give its receive buffers back. Some providers discard the
// completions of a queue pair that is destroyed and others keep them, so this looks both before and after.
void Recovery::drain(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost) {
    receiver_.drain_without_callbacks(proof);
    lost.destroy_queue_pair(proof);
    receiver_.drain_without_callbacks(proof);
    if (!endpoint.state().is_peer_done()) lost.recover_srq_buffers(proof);
}

// Puts the unacknowledged frags and the unfinished stripes back in line, ahead of newer work.
void Recovery::requeue(const ServiceGuard& proof, Endpoint& endpoint,
                       std::span<RcConnection* const> stopped) {
    for (RcConnection* connection : stopped) endpoint.requeue(proof, *connection);
}

// Tells the endpoint's state machine. Unless the close was agreed, that has the ConnectionManager connect
// again. The peer stops its own end before it answers, so nothing of the old epoch lands after the handshake.
void Recovery::reconnect(const ServiceGuard& proof, Endpoint& endpoint,
                         std::span<RcConnection* const> stopped) {
    // The history starts from the connection that was lost, and not from those that were stopped with it.
    for (const RcConnection* connection : std::views::reverse(stopped)) {
        if (endpoint.note_loss(proof, *connection)) faults_.on_loss(proof, *connection);
    }
    for (RcConnection* connection : stopped) {
        endpoint.detach(proof, *connection);
        if (connection->is_primary()) endpoints_.note_disconnected(proof, endpoint);
    }
}

// Takes back the ring and the credits, so that both ends start the next connection from the counts in its
// private data alone. TxWindow::resync then drops the frags that the peer has, and the rest are resent.
void Recovery::resync(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost) {
    if (lost.is_primary()) endpoint.await_resync(proof, lost);
}

}  // namespace btl_rdma
