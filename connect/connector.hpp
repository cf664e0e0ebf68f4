// A connector only carries the handshake and moves the queue pair. All decisions are the state machine's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/log.hpp"
#include "btl_rdma/fabric/current_ports.hpp"
#include "btl_rdma/fabric/pairing.hpp"
#include "connect/handshake.hpp"
#include "connect/modex_entry.hpp"
#include "connect/settings.hpp"

namespace btl_rdma::sa {
class PathCaches;
}  // namespace btl_rdma::sa

namespace btl_rdma::cpc {

// Why an attempt to connect ended.
enum class AttemptError {
    kNone,  // the path has not failed yet
    // What a connector reports.
    kLocalFault,
    kLocalPortDown,
    kNoAnswer,           // to a handshake that travels over the route
    kSideChannelSilent,  // to one that does not
    kRouteDead,          // a port is down, or the route has been shown to carry nothing
    kNotForwarded,       // the peer's host would not hand the request to the listener
    kNobodyListens,      // the peer's host refused the port number
    kDisconnected,       // the peer's host or the peer itself closed the connection
    // What the state machine concludes from the peer's answer or its silence.
    kRefused,     // the listener has another token or wire version
    kPeerBusy,    // the peer answered, but would not connect
    kPeerSilent,  // the peer's host answers, but the peer does not
};

// Whether the cause lies in the pair of ports, so that another connector is unlikely to do better.
constexpr bool blames_route(AttemptError cause) {
    return cause == AttemptError::kNoAnswer || cause == AttemptError::kRouteDead;
}

// What connectors and attempts throw when they know the cause. Any other Error counts as kLocalFault.
class AttemptFailed : public Error {
  public:
    AttemptFailed(AttemptError cause, const std::string& message) : Error(message), cause_(cause) {}
    [[nodiscard]] AttemptError cause() const { return cause_; }

  private:
    AttemptError cause_;
};

// What a failure to reach a host, with that errno value, says about the host.
AttemptError cause_of(int error_number);
AttemptError cause_of(const std::exception& error);

// One handshake, and then the connection that it made. The destructor disconnects, and must run before the
// queue pair's. No event is delivered for an attempt that has been destroyed, nor from inside its methods.
class Attempt {
  public:
    Attempt(ConnectorKind connector_kind, const Port& local_port) : kind(connector_kind), port(local_port) {}
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    virtual ~Attempt() = default;

    // Moves the queue pair to INIT.
    virtual void attach(ibv_qp* queue_pair) = 0;
    // The initiator's steps. `take_reply` moves the queue pair to RTS, and `confirm` tells the acceptor.
    virtual void request(const Handshake& request) = 0;
    virtual void take_reply(const Handshake& reply) = 0;
    virtual void confirm() = 0;
    // The acceptor's steps. `accept` moves the queue pair to RTS; `reject` does not throw.
    virtual void accept(const Handshake& reply) = 0;
    virtual void reject(const Handshake& reject) = 0;
    // Data has reached the acceptor, so a confirmation that has not may have been lost.
    virtual void note_traffic() {}
    // Nothing got through, so what the attempt knew of the route may be out of date.
    virtual void doubt_route() {}

    [[nodiscard]] virtual ibv_mtu largest_mtu() const { return port.mtu; }
    // What it means if the attempt has got nowhere by now.
    [[nodiscard]] virtual AttemptError cause_of_silence() const { return AttemptError::kNoAnswer; }
    // Whether the handshake itself travels on the connection, and so proves it.
    [[nodiscard]] virtual bool is_own_proof() const { return false; }
    // False while destroying the attempt would block until its request has been answered. An event follows.
    [[nodiscard]] virtual bool can_withdraw() const { return true; }
    // False while the driver is still trying to reach the peer's host. The attempt then ends soon by itself,
    // unless the host answers.
    [[nodiscard]] virtual bool is_request_sent() const { return true; }

    const ConnectorKind kind;
    const Port& port;
    ConnectionKey key;  // set by the state machine
};

// What a connector reports to the state machine. Each handler may destroy the attempt, and any event may come
// twice or late.
class AttemptEvents {
  public:
    virtual ~AttemptEvents() = default;
    virtual void on_resolved(Attempt& attempt) = 0;  // the path is resolved, so the request can be sent
    virtual void on_request(std::unique_ptr<Attempt> attempt, const Handshake& request) = 0;
    virtual void on_answer(Attempt& attempt, const Handshake& answer) = 0;
    virtual void on_confirmed(Attempt& attempt) = 0;
    virtual void on_ended(Attempt& attempt, AttemptError cause, const std::string& text) = 0;
};

class Connector;

// One choice of connector and addresses by which a peer may be reached.
struct Path {
    Connector* connector = nullptr;
    Route route;
    std::uint8_t side_channel = 0;  // oob only: an index into the peer's side channels
    bool is_guess = false;          // the address may belong to another host than the peer's
    bool only_repairs = false;      // not for Purpose::kFirst
    std::uint8_t turn =
        0;  // paths with turn 1, 2 and so on share the rounds; those with 0 are in every round
};

class Connector {
  public:
    virtual ~Connector() = default;
    [[nodiscard]] virtual ConnectorKind kind() const = 0;
    // Starts to listen for requests on the port, and enters the port number in `modex`. Throws Error.
    virtual void listen(const Port& port, ModexEntry& modex) = 0;
    virtual void stop_listening() = 0;

    // The paths over one route, best first; none if either end does not listen on it. Any thread may call
    // this.
    [[nodiscard]] virtual std::vector<Path> paths(const Route& route, const ModexEntry& peer) = 0;
    // The path for a message, as in "10.0.0.1 to 10.0.0.2 port 5000".
    [[nodiscard]] virtual std::string describe(const Path& path, const ModexEntry& peer) const = 0;
    // Begins an attempt on the path. It leads to `on_resolved` or to `on_ended`.
    virtual std::unique_ptr<Attempt> resolve(const Path& path, const ModexEntry& peer) = 0;
    // Finds out whether the peer's host is alive, by connecting to port 0, where nobody can listen. The
    // host's kernel refuses that even if the peer is stopped. The only event is `on_ended`.
    virtual std::unique_ptr<Attempt> probe_host(const Path& path, const ModexEntry& peer) = 0;
};

// What all connectors of a process share.
struct CpcContext {
    CurrentPorts& ports;
    const ConnectSettings& settings;
    const ModexEntry& modex;  // this process's own entry
    EventLoop& loop;
    AttemptEvents& events;
    sa::PathCaches& path_caches;
    Log& log;

    // The port as it is now. Throws AttemptFailed if it is down.
    [[nodiscard]] const Port& local_port_of(const Route& route) const;
    // The GID of the route's remote InfiniBand port, whose prefix may have changed since it was published.
    [[nodiscard]] Gid destination_of(const Route& route, const ModexEntry& peer) const;
};

}  // namespace btl_rdma::cpc
