// A connector only carries the handshake and moves the queue pair. All decisions are the state machine's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/log.hpp"
#include "btl_rdma/fabric/pairing.hpp"
#include "connect/handshake.hpp"
#include "connect/modex_entry.hpp"
#include "connect/settings.hpp"

namespace btl_rdma::sa {
class PathCaches;
}  // namespace btl_rdma::sa

namespace btl_rdma::cpc {

enum class Ending {
    kLocalFault,
    kNoAnswer,
    kNobodyListens,  // the host said so
    kHungUp,         // by the host or the process
};

// Methods of connectors and calls throw this, or any Error for a local fault.
class CallError : public Error {
  public:
    CallError(Ending ending, const std::string& message) : Error(message), ending_(ending) {}
    [[nodiscard]] Ending ending() const { return ending_; }

  private:
    Ending ending_;
};

// What a failure to reach a host, with that errno value, says about the host.
Ending ending_of(int error_number);

// One handshake, and then the connection that it made. The destructor hangs up, and must run before the
// queue pair's. No event is delivered for a call that has been destroyed, nor from inside its methods.
class Call {
  public:
    Call(ConnectorKind call_kind, const Port& local_port) : kind(call_kind), port(local_port) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    virtual ~Call() = default;

    // Moves the queue pair to INIT.
    virtual void attach(ibv_qp* queue_pair) = 0;
    // The caller's steps. `confirm` makes the queue pair ready and tells the acceptor.
    virtual void request(const Handshake& request) = 0;
    virtual void confirm(const Handshake& reply) = 0;
    // The acceptor's. `accept` makes the queue pair ready; `reject` does not throw.
    virtual void accept(const Handshake& reply) = 0;
    virtual void reject(const Handshake& reject) = 0;

    [[nodiscard]] virtual ibv_mtu largest_mtu() const { return port.mtu; }
    // If not, hanging up would block until the request has been answered.
    [[nodiscard]] virtual bool can_withdraw() const { return true; }
    // If not, the driver is still reaching for the host, and the call ends soon unless it gets there.
    [[nodiscard]] virtual bool is_request_sent() const { return true; }

    const ConnectorKind kind;
    const Port& port;
    ConnectionKey key;  // the state machine's
};

// Each may destroy the call. Any may come twice, or late.
class CallEvents {
  public:
    virtual ~CallEvents() = default;
    virtual void on_dialed(Call& call) = 0;  // the request can be sent
    virtual void on_request(std::unique_ptr<Call> call, const Handshake& request) = 0;
    virtual void on_answer(Call& call, const Handshake& answer) = 0;
    virtual void on_confirmed(Call& call) = 0;
    virtual void on_ended(Call& call, Ending ending, const std::string& text) = 0;
};

class Connector;

// One way to call a peer.
struct Path {
    Connector* connector = nullptr;
    Route route;
    std::uint8_t side_channel = 0;  // oob only
    bool is_guess = false;          // it may lead to another host than the peer's
};

class Connector {
  public:
    virtual ~Connector() = default;
    [[nodiscard]] virtual ConnectorKind kind() const = 0;
    // Starts to take calls for the port, and enters where in the modex entry. Throws Error.
    virtual void listen(const Port& port, ModexEntry& modex) = 0;
    virtual void stop_listening() = 0;

    // Any thread. Best first; none if either end does not listen on the route.
    [[nodiscard]] virtual std::vector<Path> ways(const Route& route, const ModexEntry& peer) = 0;
    // "10.0.0.1 to 10.0.0.2 port 5000"
    [[nodiscard]] virtual std::string describe(const Path& way, const ModexEntry& peer) const = 0;
    virtual std::unique_ptr<Call> dial(const Path& way, const ModexEntry& peer) = 0;
    // Calls port 0, where nobody can listen. The refusal comes from the host's kernel, even if the peer is
    // stopped. The only event is `on_ended`.
    virtual std::unique_ptr<Call> probe(const Path& way, const ModexEntry& peer) = 0;
};

// What all connectors of a process share.
struct Surroundings {
    const Fabric& fabric;
    const ConnectSettings& settings;
    const ModexEntry& modex;  // this process's
    EventLoop& loop;
    CallEvents& events;
    sa::PathCaches& paths;
    Log& log;
};

}  // namespace btl_rdma::cpc
