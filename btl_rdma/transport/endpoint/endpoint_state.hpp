// The life of an endpoint, as events in and actions out. docs/architecture.md has the diagram.
#pragma once

#include <cstdint>
#include <optional>

namespace btl_rdma {

// "The connection" below is the primary connection.
class EndpointState {
  public:
    enum class State : std::uint8_t {
        kIdle,        // no connection is wanted, though the peer may be making one
        kConnecting,  // work waits for a connection
        kOpen,
        kBroken,      // the connection has a fault, and the service thread is about to stop it
        kRecovering,  // a new one is being made, even without work: that is how a receiver finds a dead link
        // A close by agreement loses nothing. New work waits in these states, for the next connection.
        kRequestingClose,  // a kCloseRequest is to be sent
        kAwaitingClose,    // it has been sent; the peer drains and disconnects
        kDraining,         // the peer has sent one; a kClosing follows once no stripe is in flight
        kClosing,          // a kClosing or kFarewell is in flight
        kPeerClosing,      // one has come, and the peer disconnects once it is acknowledged
        kBothClosing,      // each end has sent one
        kClosed,           // ours has been acknowledged, and the service thread is about to disconnect
        kFailing,          // nothing is posted any more, and the service thread is about to report why
        kFailed,           // it has done so, and all work fails from now on
    };

    enum class Event : std::uint8_t {
        kWorkQueued,
        kStarted,  // the handshake has ended. On the accepting side, frags can arrive before that.
        kFault,
        kStopped,  // the connection or the attempt at one has been stopped and drained
        kConnectFailed,
        kCloseWanted,
        kCloseRequestSent,
        kCloseRequestReceived,
        kClosingSent,  // a kClosing or a kFarewell, as in the next two
        kClosingReceived,
        kClosingAcknowledged,
        kFatalError,
        kFailureReported,
    };

    enum Action : std::uint8_t {
        kNothing = 0,
        // The first three are for the service thread.
        kConnect = 1,
        kDisconnect = 2,
        kReportFailure = 4,
        kFailWork = 8,
        kCountRecovery = 16,
        kCountClose = 32,
    };
    using Actions = unsigned;

    struct Transition {
        State next;
        Actions actions = kNothing;

        bool operator==(const Transition&) const = default;
    };

    // The whole table. An event that means nothing in a state leaves that state, with no action.
    static Transition transition(State state, Event event);

    Actions on(Event event);
    // As `on(Event::kStarted)`, for the connection with that epoch.
    Actions on_started(std::uint32_t epoch);

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] bool is(State state) const { return state_ == state; }
    // The epoch of the connection, from its start until it has been stopped.
    [[nodiscard]] std::optional<std::uint32_t> epoch() const { return epoch_; }
    // A secondary connection belongs to one primary connection, and is stopped with it. One of another epoch
    // must be refused: its other end could still land a stripe that has been redone since.
    [[nodiscard]] bool accepts_secondary(std::uint64_t epoch) const {
        return is(State::kOpen) && epoch_ == epoch;
    }

    [[nodiscard]] bool wants_connection() const { return is(State::kConnecting) || is(State::kRecovering); }
    [[nodiscard]] bool wants_disconnect() const { return is(State::kBroken) || state_ >= State::kClosed; }
    // Whether anything may be posted, if the connection has started.
    [[nodiscard]] bool may_post() const { return is(State::kOpen) || is_closing(); }
    [[nodiscard]] bool is_closing() const {
        return state_ >= State::kRequestingClose && state_ <= State::kClosed;
    }
    // Whether either end has said that it disconnects, so that the connection's end is no fault.
    [[nodiscard]] bool expects_disconnect() const {
        return state_ >= State::kClosing && state_ <= State::kClosed;
    }
    [[nodiscard]] bool is_peer_closing() const { return is(State::kPeerClosing) || is(State::kBothClosing); }
    [[nodiscard]] bool awaits_closing_ack() const { return is(State::kClosing) || is(State::kBothClosing); }
    // Whether no further frag can come from the peer.
    [[nodiscard]] bool is_peer_done() const { return is_peer_closing() || is(State::kClosed); }
    [[nodiscard]] bool has_failed() const { return state_ >= State::kFailing; }

  private:
    State state_ = State::kIdle;
    std::optional<std::uint32_t> epoch_;
};

}  // namespace btl_rdma
