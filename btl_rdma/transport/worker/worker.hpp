#pragma once

#include <thread>

#include "btl_rdma/transport/worker/endpoint_table.hpp"
#include "btl_rdma/transport/worker/receiver.hpp"
#include "btl_rdma/transport/worker/settings.hpp"
#include "btl_rdma/transport/worker/sweep_counter.hpp"

namespace btl_rdma {

// Owns the parts that one lock guards, and runs `progress` over them. Only Transport and Service see a
// worker; they hand every other class just the parts that it uses.
class Worker {
  public:
    // Throws Error if the least that the transport needs cannot be pinned.
    Worker(const Fabric& fabric, Memory& memory, const TransportSettings& settings, Runtime& runtime);

    BiasedLock& lock() { return lock_; }
    [[nodiscard]] const BiasedLock& lock() const { return lock_; }
    SweepCounter& sweeps() { return sweeps_; }
    DeferredWork& deferred() { return deferred_; }
    ReconcileQueue& reconcile_queue() { return reconcile_; }
    Statistics& statistics() { return statistics_; }
    [[nodiscard]] const Statistics& statistics() const { return statistics_; }
    SendPools& send_pools() { return send_pools_; }
    Receiver& receiver() { return receiver_; }
    EndpointTable& endpoints() { return endpoints_; }

    // From now on nothing is lent, and the runtime is left alone.
    void begin_finishing(const Locked& proof);

    // Polls, reports to the User as Transport::progress describes, and returns the number of events.
    // `resolve(peer)` fetches a modex entry, and is called without the lock.
    template <Threading Mode, class User, class Resolve>
    [[gnu::always_inline]] int progress(Resolve resolve) {
        AfterUnlock rest;
        {
            const ProgressGuard<Mode> guard(
                lock_, [this]() __attribute__((always_inline)) {
                    return receiver_.is_known_idle() && !deferred_.seems_due() && sweeps_.count_idle_call();
                });
            if (!guard) return 0;
            int events = 0;
            const Locked proof = guard.proof();
            const Delivery<Mode, User> deliver{lock_, proof};
            const bool is_sweep = sweeps_.count_call(proof);
            if (is_sweep || deferred_.is_due()) [[unlikely]] {
                events = poll<Mode, User>(proof, receiver_.rings().begin(), is_sweep, 0);
            } else if (RingTable::Ring* ring = RingTable::next_landing(receiver_.rings().begin());
                       ring == receiver_.rings().end()) [[unlikely]] {
                events = receiver_.poll_cqs(proof, deliver, kBurst);
            } else {
                // A lone message from a ring is most likely what the caller waits for, so it returns at once.
                if (receiver_.take_lone_frag(proof, *ring, deliver, events)) [[likely]] {
                    return 1;
                }
                events = poll<Mode, User>(proof, ring, false, events);
            }
            if (!deferred_.is_due()) [[likely]] {
                return events;
            }
            rest = run_deferred_work<Mode, User>(proof, events);
        }
        return finish_unlocked<Mode, User>(rest, resolve);
    }

  private:
    static constexpr std::uint32_t kBurst = 32;

    // The Receiver's Sink on an application thread.
    template <Threading Mode, class User>
    struct Delivery {
        BiasedLock& lock;
        [[no_unique_address]] Locked proof;

        [[gnu::always_inline]] void operator()(Endpoint& endpoint, std::uint8_t tag, auto bytes) const {
            if constexpr (Mode == Threading::kSingle) return User::on_message(endpoint.peer(), tag, bytes);
            lock.unlocked<Mode>(proof, [&] { User::on_message(endpoint.peer(), tag, bytes); });
        }
    };

    // Polls the rings from `first` on. The completion queues are polled if that finds nothing, and in a
    // sweep.
    template <Threading Mode, class User>
    [[gnu::noinline]] int poll(Locked proof, RingTable::Ring* first, bool is_sweep, int events) {
        const Delivery<Mode, User> deliver{lock_, proof};
        if (receiver_.has_deferred_receives()) [[unlikely]] {
            receiver_.deliver_deferred_receives(proof, deliver);
            ++events;
        }
        events += receiver_.poll_rings(proof, first, deliver, kBurst);
        return is_sweep || events == 0 ? events + receiver_.poll_cqs(proof, deliver, kBurst) : events;
    }

    struct AfterUnlock {
        int events = 0;
        bool has_modex_requests = false;
        bool has_transfers = false;
        bool is_in_handshake = false;
    };

    template <Threading Mode, class User>
    [[gnu::noinline]] AfterUnlock run_deferred_work(Locked proof, int events) {
        deferred_.set_due(false);
        if (!has_announced_traffic_) announce_traffic();
        receiver_.retry_stalled(proof);
        if (deferred_.has_failures()) {
            for (EndpointHandle* endpoint : deferred_.take_failures())
                lock_.unlocked<Mode>(proof, [&] { User::on_peer_failed(Endpoint::of(*endpoint).peer()); });
        }
        // Sends that these callbacks finish in turn are left for the next call, or a long pipeline would
        // starve polling.
        Fifo<Outgoing> sent;
        deferred_.sent().move_all_to(sent);
        if (!sent.empty()) {
            lock_.unlocked<Mode>(proof, [&] {
                for (; !sent.empty(); ++events) User::on_sent(*sent.pop_front());
            });
        }
        const AfterUnlock rest{events, deferred_.has_modex_requests(), !deferred_.transferred().empty(),
                               deferred_.is_in_handshake()};
        if (rest.has_modex_requests || rest.has_transfers || rest.is_in_handshake) deferred_.set_due(true);
        return rest;
    }

    // Fetching a modex entry may block. And osc/rdma waits inside a transfer's callback for other transfers,
    // so `progress` must be able to nest in those.
    template <Threading Mode, class User, class Resolve>
    [[gnu::noinline]] int finish_unlocked(AfterUnlock rest, Resolve resolve) {
        int events = rest.events;
        if (rest.has_modex_requests) {
            for (Peer* peer : take_modex_requests()) resolve(*peer);
            ++events;
        }
        for (std::uint32_t left = rest.has_transfers ? kBurst : 0; left > 0; --left, ++events) {
            Transfer* const transfer = take_finished_transfer<Mode>();
            if (transfer == nullptr) break;
            User::on_transferred(*transfer);
        }
        if (rest.is_in_handshake && events == 0) std::this_thread::yield();
        return events;
    }

    template <Threading Mode>
    Transfer* take_finished_transfer() {
        const ProgressGuard<Mode> guard(lock_);
        if (!guard || deferred_.transferred().empty()) return nullptr;
        return &deferred_.transferred().pop();
    }

    std::vector<Peer*> take_modex_requests();
    [[gnu::cold]] void announce_traffic();

    BiasedLock lock_;
    SweepCounter sweeps_;
    DeferredWork deferred_;
    ReconcileQueue reconcile_;
    Statistics statistics_;
    SendPools send_pools_;
    Receiver receiver_;
    EndpointTable endpoints_;
    Runtime& runtime_;
    bool has_announced_traffic_ = false;
};

}  // namespace btl_rdma
