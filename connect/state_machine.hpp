// The one connection state machine, shared by all connectors.
//
// Every request has a precedence: first its epoch, which is above any that its sender has seen for the key,
// then the sender's name. A request is accepted only if its precedence is higher than all before it, and it
// then replaces whatever connection the key had. That one rule decides crossed connects, repeated and late
// requests, and connections that one end has given up.
//
// A handshake may succeed where data does not get through. So the initiator confirms, and either end starts
// the connection, only after the peer's adapter has answered a request on it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <random>

#include "btl_rdma/base/timer.hpp"
#include "connect/connector.hpp"
#include "connect/path_list.hpp"
#include "connect/route_memory.hpp"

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

    // `own` is this process's modex entry, of which only the tokens are used.
    StateMachine(PeerName self, const ModexEntry& own, Clock::duration timeout, EventLoop& loop,
                 RouteMemory& routes, ConnectionOwner& owner, Log& log);
    ~StateMachine() override;

    void connect(const ConnectionKey& key, PathList path_list, Purpose purpose = Purpose::kFirst);
    void note_traffic(const ConnectionKey& key, std::uint64_t connection_id);
    [[nodiscard]] bool is_connecting(const ConnectionKey& key) const;
    void drop(const ConnectionKey& key, std::uint64_t connection_id, bool has_failed = false);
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
        kProving,    // the initiator has its reply, and waits for the peer's adapter to answer
        kAccepting,  // the acceptor has sent its reply, and waits for the confirmation
        kStarted,    // the connection is in use
    };
    using Precedence = std::pair<std::uint32_t, PeerName>;

    // The state of one `connect`. It exists until a connection starts or the time-out ends it.
    struct PendingConnect {
        PendingConnect(PathList paths, Purpose why, EventLoop& loop)
            : path_list(std::move(paths)), purpose(why), deadline(loop) {}

        [[nodiscard]] RouteName route_name() const { return {path_list.modex(), path_list.path().route}; }

        PathList path_list;
        Purpose purpose;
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
    };

    // An attempt that has been given up, but that cannot be destroyed until its driver has ended it.
    struct Lingering {
        std::unique_ptr<Connection> connection;
        std::unique_ptr<Attempt> attempt;
    };

    // All that is known of one ConnectionKey.
    struct Slot {
        Slot(const ConnectionKey& slot_key, EventLoop& loop) : key(slot_key), timer(loop) {}

        ConnectionKey key;
        Phase phase = Phase::kIdle;
        bool is_in_flight = false;
        ConnectionTerms terms;  // as agreed in the latest reply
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
    Slot* slot_with(const ConnectionKey& key, std::uint64_t connection_id);
    bool end_lingering(const Attempt& attempt);
    void lose(Slot& slot, const std::string& reason);
    void trace(const Slot& slot, const std::string& event);

    // acceptor.cpp
    void accept(Slot& slot, std::unique_ptr<Attempt> attempt, const Handshake& request);
    void reject(Attempt& attempt, Handshake::Reason reason, std::uint32_t epoch = 0) const;

    // initiator.cpp
    void enqueue(Slot& slot);
    void clear_in_flight(Slot& slot);
    void start_queued();
    void start_attempt(Slot& slot);
    void on_reply(Slot& slot, const Handshake& reply);
    void check_on_proof(Slot& slot, Clock::duration delay, Clock::time_point due);
    void complete(Slot& slot);
    void on_reject(Slot& slot, const Handshake& reject);
    void check_on_request(Slot& slot);
    void on_probe_ended(Slot& slot, AttemptError cause);
    void on_host_answered(Slot& slot);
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
    std::uint64_t answer_token_;
    Clock::duration timeout_;
    EventLoop& loop_;
    RouteMemory& routes_;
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
    std::map<const Attempt*, Lingering> lingering_;
};

}  // namespace btl_rdma::cpc
