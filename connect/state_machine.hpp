// The one connection state machine, shared by all connectors.
//
// Every request has a precedence: first its epoch, which is above any that its sender has seen for the key,
// then the sender's name. A request is accepted only if its precedence is higher than all before it, and it
// then replaces whatever connection the key had. That one rule decides crossed connects, repeated and late
// requests, and connections that one end has given up.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <random>

#include "btl_rdma/base/timer.hpp"
#include "connect/connector.hpp"
#include "connect/path_list.hpp"

namespace btl_rdma::cpc {

// The name under which this process connects to `peer`. Only towards itself does it use its loopback name.
inline PeerName name_towards(PeerName self, PeerName peer) {
    return peer == self ? self.loopback_name() : self;
}

class StateMachine final : public AttemptEvents {
  public:
    // The most handshakes that this process initiates at a time. A handshake that has got no answer by its
    // first check no longer counts, so that dead peers cannot hold up the others.
    static constexpr unsigned kMaxInFlight = 32;

    StateMachine(PeerName self, std::uint64_t token, Clock::duration timeout, EventLoop& loop,
                 ConnectionOwner& owner, Log& log);
    ~StateMachine() override;

    void connect(const ConnectionKey& key, PathList path_list);
    void drop(const ConnectionKey& key, std::uint64_t connection_id);
    void abandon(const ConnectionKey& key);

    void on_resolved(Attempt& attempt) override;
    void on_request(std::unique_ptr<Attempt> attempt, const Handshake& request) override;
    void on_answer(Attempt& attempt, const Handshake& answer) override;
    void on_confirmed(Attempt& attempt) override;
    void on_ended(Attempt& attempt, AttemptError cause, const std::string& text) override;

  private:
    enum class Phase : std::uint8_t {
        kIdle,       // there is no connection, and no attempt at one
        kPausing,    // the initiator backs off between attempts
        kQueued,     // the initiator waits until fewer than kMaxInFlight handshakes are under way
        kResolving,  // the initiator's connector is resolving the path
        kRequested,  // the initiator has sent its request, and waits for the answer
        kAccepting,  // the acceptor has sent its reply, and waits for the confirmation
        kStarted,    // the connection is in use
    };
    using Precedence = std::pair<std::uint32_t, PeerName>;

    // The state of one `connect`. It exists until a connection starts or the time-out ends it.
    struct PendingConnect {
        PendingConnect(PathList paths, EventLoop& loop) : path_list(std::move(paths)), deadline(loop) {}

        PathList path_list;
        Timer deadline;
        bool has_deadline = false;
        bool had_grace = false;
        bool has_warned = false;
        unsigned pauses = 0;
        Clock::time_point began;
        // The next six members describe the current attempt.
        Clock::time_point attempt_began;
        Handshake request;
        Clock::time_point requested;
        std::unique_ptr<Attempt> probe;
        bool awaits_probe = false;
        bool host_answers = false;
        // A request of the peer that beats this process's own. It is held until the own request, which cannot
        // be withdrawn, has been answered.
        std::unique_ptr<Attempt> held_attempt;
        Handshake held_request;
    };

    // All that is known of one ConnectionKey.
    struct Slot {
        Slot(const ConnectionKey& slot_key, EventLoop& loop) : key(slot_key), timer(loop) {}

        ConnectionKey key;
        Phase phase = Phase::kIdle;
        bool is_in_flight = false;
        std::uint8_t read_depth = 0;  // as agreed in the latest reply
        // The highest precedence seen. It outlives connections, so that an old request stays old.
        Precedence highest{};
        // The epoch in the peer's latest reject. The peer's request with that epoch may be yet to come.
        std::uint32_t epoch_of_peer = 0;
        std::uint64_t connection_id = 0;
        std::unique_ptr<Connection> connection;
        std::unique_ptr<Attempt> attempt;
        std::unique_ptr<PendingConnect> pending;
        Timer timer;  // ends or checks the current phase
    };

    // state_machine.cpp: what both ends share.
    Slot& slot_for(const ConnectionKey& key);
    Slot* slot_in(Phase phase, const Attempt& attempt);
    void open_connection(Slot& slot, std::uint8_t remote_port, std::uint8_t remote_device, bool initiator,
                         std::uint32_t epoch);
    [[nodiscard]] Handshake make_handshake(const Slot& slot) const;
    void start_connection(Slot& slot);
    void release(Slot& slot);
    void lose(Slot& slot, const std::string& reason);
    void trace(const Slot& slot, const std::string& event);

    // acceptor.cpp
    void accept(Slot& slot, std::unique_ptr<Attempt> attempt, const Handshake& request);
    bool accept_held(Slot& slot);

    // initiator.cpp
    void enqueue(Slot& slot);
    void clear_in_flight(Slot& slot);
    void start_queued();
    void start_attempt(Slot& slot);
    void on_reply(Slot& slot, const Handshake& reply);
    void on_reject(Slot& slot, const Handshake& reject);
    void check_on_request(Slot& slot);
    void on_probe_ended(Slot& slot, AttemptError cause);
    void fail_attempt(Slot& slot, AttemptError cause, const std::string& text);
    void fail_attempt(Slot& slot, const std::exception& error);
    void pause(Slot& slot, Clock::duration delay);
    void set_deadline(Slot& slot, Clock::duration delay);
    void on_deadline(Slot& slot, Clock::time_point due);
    void give_up(Slot& slot, ConnectFailure::Cause cause);
    void note_handshake_time(const Slot& slot);
    [[nodiscard]] Clock::duration answer_timeout(const Slot& slot) const;
    Clock::duration back_off(Slot& slot, Clock::duration first);

    PeerName self_;
    std::uint64_t token_;
    Clock::duration timeout_;
    EventLoop& loop_;
    ConnectionOwner& owner_;
    Log& log_;
    std::minstd_rand jitter_;
    std::uint64_t last_connection_id_ = 0;
    unsigned in_flight_ = 0;
    // The longest that a handshake has lately taken to succeed.
    Clock::duration slowest_handshake_{};
    Clock::time_point slowest_expires_;
    std::deque<Slot*> queue_;  // may hold slots that have since left kQueued
    Timer queue_timer_;
    std::map<ConnectionKey, Slot> slots_;  // never erased
};

}  // namespace btl_rdma::cpc
