// The one connection state machine, shared by all connectors.
//
// Every request bears a stamp: an epoch above any that its sender has seen for the key, then the sender's
// name. Only a request with a higher stamp than all before it is accepted, and it replaces whatever the key
// had. That one rule settles crossed connects, repeated and late requests, and links that one end has given
// up.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <random>

#include "btl_rdma/base/timer.hpp"
#include "connect/connector.hpp"
#include "connect/path_list.hpp"

namespace btl_rdma::cpc {

// What a process is called by the given peer. It has two names only for itself.
inline PeerName name_towards(PeerName self, PeerName peer) {
    return peer == self ? self.loopback_name() : self;
}

class StateMachine final : public CallEvents {
  public:
    // Of the handshakes that this process begins. One that drags on stops counting.
    static constexpr unsigned kMaxInFlight = 32;

    StateMachine(PeerName self, std::uint64_t token, Clock::duration timeout, EventLoop& loop,
                 ConnectionOwner& owner, Log& log);
    ~StateMachine() override;

    void connect(const ConnectionKey& key, PathList path_list);
    void drop(const ConnectionKey& key, std::uint64_t connection_id);
    void abandon(const ConnectionKey& key);

    void on_dialed(Call& call) override;
    void on_request(std::unique_ptr<Call> call, const Handshake& request) override;
    void on_answer(Call& call, const Handshake& answer) override;
    void on_confirmed(Call& call) override;
    void on_ended(Call& call, Ending ending, const std::string& text) override;

  private:
    enum class Phase : std::uint8_t { kIdle, kPausing, kQueued, kDialing, kRequested, kAccepting, kStarted };
    using Stamp = std::pair<std::uint32_t, PeerName>;

    // Exists from `connect` until a link starts or the attempt is given up.
    struct Pursuit {
        Pursuit(PathList ways, EventLoop& loop) : path_list(std::move(ways)), deadline(loop) {}

        PathList path_list;
        Timer deadline;
        bool has_deadline = false;
        bool had_grace = false;
        bool has_warned = false;
        unsigned pauses = 0;
        Clock::time_point began;
        // Of the attempt in flight.
        Clock::time_point dialed;
        Handshake request;
        Clock::time_point requested;
        std::unique_ptr<Call> probe;
        bool awaits_probe = false;
        bool host_answers = false;
        // A newer request of the peer, held until ours, which cannot be withdrawn, has been answered.
        std::unique_ptr<Call> held_call;
        Handshake held_request;
    };

    struct Slot {
        Slot(const ConnectionKey& slot_key, EventLoop& loop) : key(slot_key), timer(loop) {}

        ConnectionKey key;
        Phase phase = Phase::kIdle;
        bool is_in_flight = false;
        std::uint8_t read_depth = 0;      // of the latest reply
        Stamp highest{};                  // outlives links, so that an old request stays old
        std::uint32_t epoch_of_peer = 0;  // from a reject; the request that bears it may be yet to come
        std::uint64_t connection_id = 0;
        std::unique_ptr<Connection> link;
        std::unique_ptr<Call> call;
        std::unique_ptr<Pursuit> pursuit;
        Timer timer;  // of the phase
    };

    // state_machine.cpp: what both ends share.
    Slot& slot_for(const ConnectionKey& key);
    Slot* slot_in(Phase phase, const Call& call);
    void open_link(Slot& slot, std::uint8_t remote_port, std::uint8_t remote_device, bool initiator,
                   std::uint32_t epoch);
    [[nodiscard]] Handshake introduce(const Slot& slot) const;
    void start_link(Slot& slot);
    void release(Slot& slot);
    void lose(Slot& slot, const std::string& reason);
    void trace(const Slot& slot, const std::string& event);

    // acceptor.cpp
    void accept(Slot& slot, std::unique_ptr<Call> call, const Handshake& request);
    bool accept_held(Slot& slot);

    // caller.cpp
    void enqueue(Slot& slot);
    void leave_flight(Slot& slot);
    void dial_queued();
    void dial(Slot& slot);
    void on_reply(Slot& slot, const Handshake& reply);
    void on_reject(Slot& slot, const Handshake& reject);
    void check_on_request(Slot& slot);
    void on_probe_ended(Slot& slot, Ending ending);
    void set_back(Slot& slot, Setback setback, const std::string& text);
    void set_back(Slot& slot, const std::exception& error);
    void pause(Slot& slot, Clock::duration delay);
    void set_deadline(Slot& slot, Clock::duration delay);
    void on_deadline(Slot& slot, Clock::time_point due);
    void give_up(Slot& slot, ConnectFailure::Cause cause);
    void note_pace(const Slot& slot);
    [[nodiscard]] Clock::duration patience(const Slot& slot) const;
    Clock::duration back_off(Slot& slot, Clock::duration first);

    PeerName self_;
    std::uint64_t token_;
    Clock::duration timeout_;
    EventLoop& loop_;
    ConnectionOwner& owner_;
    Log& log_;
    std::minstd_rand jitter_;
    std::uint64_t last_link_id_ = 0;
    unsigned in_flight_ = 0;
    Clock::duration pace_{};  // the longest that a handshake has lately taken to succeed
    Clock::time_point pace_expires_;
    std::deque<Slot*> queue_;  // may hold slots that have since left kQueued
    Timer queue_timer_;
    std::map<ConnectionKey, Slot> slots_;  // never erased
};

}  // namespace btl_rdma::cpc
