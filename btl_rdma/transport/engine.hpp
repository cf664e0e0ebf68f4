// The front of the transport.
#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "btl_rdma/transport/local_access.hpp"
#include "btl_rdma/transport/receive_path.hpp"
#include "btl_rdma/transport/supervisor.hpp"

namespace btl_rdma {

constexpr std::size_t kTinyMessageBytes = kTinyPacketBytes - kHeaderBytes;

// Every `Mode` below must be what `threading` returns.
//
// `progress` reports to a User, whose members may call the engine again:
//   on_message(Peer&, tag, Bytes), on_sent(Outgoing&), on_transferred(Transfer&), on_peer_failed(Peer&)
// Tiny messages with its kUsualTag take the shortest path.
class Engine {
  public:
    // Throws Error. The fabric has at least one port.
    Engine(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime);

    [[nodiscard]] Threading threading() const { return shared_.gate.threading(); }
    // To publish.
    [[nodiscard]] std::vector<std::uint8_t> card() const;
    [[nodiscard]] std::string connectors_of(const Port& port) const;
    Counters counters();
    // For a thread that is neither the application's nor the service thread.
    Counters counters_for_other_thread() { return supervisor_.fetch_counters(); }

    // Null if the peer cannot be reached. Connects nothing. Throws Error if its card cannot be understood.
    Peer* add_peer(PeerName name, bool same_host);
    // For a process of this host that cannot be reached otherwise: it gets transfers on its windows, and no
    // messages. Null unless loopback is off.
    Peer* add_peer_for_windows(PeerName name);
    // Closes the connections once they have delivered everything. The peer may be added again.
    void remove_peer(Peer& peer);
    // The same for all peers, and waits for it, but not for ever. Nothing is reported any more.
    void finish();

    // True if the message has been handed to the device. False has no effect.
    template <Threading Mode>
    [[gnu::always_inline]] bool send_quickly(Peer& peer, const Message& message) {
        const Gate::Pass<Mode> pass(shared_.gate);
        return peer.channel != nullptr && peer.channel->outbox().send_quickly(message, shared_);
    }
    // The same in two steps for a message of up to kTinyMessageBytes, which must follow if the first is true.
    template <Threading Mode>
    [[gnu::always_inline]] bool begin_tiny(Peer& peer) {
        if (!shared_.gate.try_enter<Mode>()) return false;
        if (peer.channel != nullptr && peer.channel->outbox().take_quick_send()) [[likely]] {
            return true;
        }
        shared_.gate.leave<Mode>(false);
        return false;
    }
    template <Threading Mode>
    [[gnu::always_inline]] void send_tiny(Channel& channel, const Message& message) {
        channel.outbox().send_tiny(message, channel.inbox(), shared_);
        shared_.gate.leave<Mode>(false);
    }
    // The same for any message that fits a packet, with or without a ring.
    template <Threading Mode>
    bool send_now(Peer& peer, const Message& message) {
        const Gate::Pass<Mode> pass(shared_.gate);
        return addressed(peer).send_now(message);
    }
    // Takes up to kMaxMessageBytes. If false, the message's bytes must stay until `on_sent`.
    template <Threading Mode>
    bool send(Peer& peer, Outgoing& outgoing) {
        const Gate::Pass<Mode> pass(shared_.gate);
        return addressed(peer).send(outgoing);
    }
    // `on_transferred` means that the bytes are in place at the other end.
    template <Threading Mode>
    void submit(Peer& peer, Transfer& transfer) {
        if (peer.is_out_of_reach.load(std::memory_order_relaxed) && !peer.name.is_twin()) [[unlikely]] {
            return transfer_by_socket(peer, transfer);
        }
        const Gate::Pass<Mode> pass(shared_.gate);
        if (!transfer_locally(peer, transfer)) addressed(peer).submit(transfer);
    }

    // Returns the number of events.
    template <Threading Mode, class User>
    [[gnu::always_inline]] int progress() {
        if (!shared_.gate.begin_progress<Mode>()) return 0;
        if (--shared_.calls_until_sweep < 0 || shared_.attention) [[unlikely]] {
            return full_round<Mode, User>();
        }
        // A message from a ring is most likely what the caller waits for, and most likely from the first.
        if (take_tiny<Mode, User>(*shared_.rings.begin())) return 1;
        return scan_rings<Mode, User>();
    }

  private:
    static constexpr std::uint32_t kBurst = 32;

    template <Threading Mode, class User>
    struct Delivery {
        Gate& gate;
        [[gnu::always_inline]] void on_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
            if constexpr (Mode == Threading::kSingle) return User::on_message(peer, tag, bytes);
            gate.call_out<Mode>([&] { User::on_message(peer, tag, bytes); });
        }
    };

    // Ends the progress if true.
    template <Threading Mode, class User>
    [[gnu::always_inline]] bool take_tiny(RingReader& ring) {
        Delivery<Mode, User> delivery{shared_.gate};
        if (!read_tiny_slot<User::kUsualTag>(ring, delivery)) return false;
        shared_.gate.end_progress<Mode>();
        return true;
    }

    // The rest all end the progress that their caller began.
    template <Threading Mode, class User>
    [[gnu::noinline]] int scan_rings() {
        for (RingReader& ring : shared_.rings) {
            if (is_landing(ring.slot)) return take_tiny<Mode, User>(ring) ? 1 : full_round<Mode, User>();
        }
        return end_round<Mode, User>(0, true);
    }

    template <Threading Mode, class User>
    [[gnu::noinline]] int full_round() {
        Delivery<Mode, User> delivery{shared_.gate};
        int events = shared_.backlog.empty() ? 0 : deliver_backlog(delivery);
        for (RingReader& ring : shared_.rings) {
            if (is_landing(ring.slot)) events += read_ring(shared_, ring, delivery, kBurst);
        }
        return end_round<Mode, User>(events, shared_.take_due_sweep() || events == 0);
    }

    template <Threading Mode, class User>
    [[gnu::noinline]] int end_round(int events, bool polls_queues) {
        Delivery<Mode, User> delivery{shared_.gate};
        if (polls_queues) events += poll_queues(delivery);
        if (shared_.attention) [[unlikely]] {
            return attend<Mode, User>(events);
        }
        shared_.gate.end_progress<Mode>();
        return events;
    }

    template <class Sink>
    [[gnu::always_inline]] int poll_queues(Sink& sink) {
        int events = 0;
        for (LaneQueue* queue = shared_.polled_always; queue != nullptr; queue = queue->next_polled) {
            events += poll_queue(shared_, *queue, sink, kBurst);
        }
        if (LaneQueue* queue = shared_.polled_in_turn; queue != nullptr) {
            shared_.polled_in_turn = queue->next_polled;
            events += poll_queue(shared_, *queue, sink, kBurst);
        }
        return events;
    }

    template <class Sink>
    [[gnu::noinline]] int deliver_backlog(Sink& sink) {
        while (!shared_.backlog.empty()) {
            const Backlog::Entry entry = shared_.backlog.take();
            sink.on_message(*entry.peer, entry.tag, entry.bytes);
        }
        return 1;
    }

    template <Threading Mode, class User>
    [[gnu::noinline]] int attend(int events) {
        shared_.attention = false;
        if (!has_announced_traffic_ || !shared_.lacking_cards.empty()) do_chores();
        shared_.resume_stalled();
        const bool makes_way = shared_.is_in_handshake();
        while (!shared_.newly_failed.empty()) {
            Peer& peer = shared_.newly_failed.back()->peer();
            shared_.newly_failed.pop_back();
            shared_.gate.call_out<Mode>([&] { User::on_peer_failed(peer); });
        }
        // What the callbacks finish in turn is left for the next call, or a long pipeline would starve
        // polling.
        Fifo<Outgoing> sent;
        sent.prepend(shared_.sent);
        if (!sent.empty()) {
            shared_.gate.call_out<Mode>([&] {
                for (; !sent.empty(); ++events) User::on_sent(*sent.pop_front());
            });
        }
        // osc/rdma waits inside these callbacks for other transfers, so progress must be able to nest in
        // them.
        for (std::uint32_t left = kBurst; !shared_.transferred.empty();) {
            Transfer& transfer = *shared_.transferred.pop_front();
            count(transfer);
            const bool has_more = !shared_.transferred.empty();
            if (has_more) shared_.attention = true;
            shared_.gate.end_progress<Mode>();
            User::on_transferred(transfer);
            ++events;
            if (!has_more || --left == 0 || !shared_.gate.begin_progress<Mode>()) return events;
        }
        shared_.gate.end_progress<Mode>();
        if (makes_way && events == 0) std::this_thread::yield();
        return events;
    }

    Channel& addressed(Peer& peer) {
        return peer.channel != nullptr && peer.channel->contact() ? *peer.channel : introduce(peer);
    }
    [[gnu::cold]] Channel& introduce(Peer& peer);
    std::optional<ContactSheet> look_up(PeerName name, bool same_host);
    [[gnu::cold]] void do_chores();
    bool transfer_locally(const Peer& peer, Transfer& transfer);
    [[gnu::cold]] void transfer_by_socket(Peer& peer, Transfer& transfer);
    void count(const Transfer& transfer);
    [[nodiscard]] AtomicsWay atomics_way() const;
    bool poll_while_finishing(bool& has_undelivered_work);

    Shared shared_;
    bool has_announced_traffic_ = false;
    Supervisor supervisor_;
    std::optional<LocalAccess> local_access_;
};

}  // namespace btl_rdma
