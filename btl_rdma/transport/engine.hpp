// The front of the transport.
#pragma once

#include <cstdint>
#include <functional>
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
    [[nodiscard]] std::vector<std::uint8_t> modex() const;
    [[nodiscard]] std::string connectors_of(const Port& port) const;
    // Any thread, whatever `threading` is. It holds nobody up.
    [[nodiscard]] Counters counters() const { return shared_.current_counters(); }
    // Unpins what traffic has added to the pools until `fits` returns true, which is the result. That takes
    // the peers' help, so it may wait for a moment.
    bool make_room(const std::function<bool()>& fits);

    // Null if the peer cannot be reached. Connects nothing. Throws Error if its modex entry cannot be
    // understood.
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
        introduce(peer);
        const Gate::Pass<Mode> pass(shared_.gate);
        return peer.channel->send_now(message);
    }
    // Takes up to kMaxMessageBytes. If false, the message's bytes must stay until `on_sent`.
    template <Threading Mode>
    bool send(Peer& peer, Outgoing& outgoing) {
        introduce(peer);
        const Gate::Pass<Mode> pass(shared_.gate);
        return peer.channel->send(outgoing);
    }
    // `on_transferred` means that the bytes are in place at the other end.
    template <Threading Mode>
    void submit(Peer& peer, Transfer& transfer) {
        if (is_done_on_host(peer, transfer)) [[unlikely]] {
            return transfer_on_host(peer, transfer);
        }
        introduce(peer);
        const Gate::Pass<Mode> pass(shared_.gate);
        peer.channel->submit(transfer);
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
        shared_.resume_paused();
        return 1;
    }

    template <Threading Mode, class User>
    [[gnu::noinline]] int attend(int events) {
        if (!shared_.awaiting_modex.empty()) {
            const std::vector<Channel*> channels = std::exchange(shared_.awaiting_modex, {});
            shared_.gate.end_progress<Mode>();
            for (Channel* channel : channels) fetch_contact(channel->peer());
            return events + 1;
        }
        shared_.attention = false;
        if (!has_announced_traffic_) announce_traffic();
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

    // Gives the peer a channel. From outside the gate, unless a callback is the caller.
    void introduce(Peer& peer) {
        if (!peer.is_introduced.load(std::memory_order_acquire)) [[unlikely]] {
            make_channel(peer);
        }
    }
    [[gnu::cold]] void make_channel(Peer& peer);
    // Fetching a modex entry may block, which it must not do with the gate held.
    [[nodiscard]] bool must_put_off_fetch(const Peer& peer) const {
        return peer.has_connected && shared_.gate.is_held();
    }
    [[gnu::cold]] void fetch_contact(Peer& peer);
    std::optional<ContactSheet> look_up(PeerName name, bool same_host);
    [[gnu::cold]] void announce_traffic();
    // Whether the processor does it, and no device.
    [[nodiscard]] bool is_done_on_host(const Peer& peer, const Transfer& transfer) const {
        if (transfer.length == 0) return true;
        if (!peer.name.is_loopback()) return peer.is_out_of_reach.load(std::memory_order_relaxed);
        return !transfer.is_atomic() || transfer.is_served() || atomics_way() == AtomicsWay::kEmulated;
    }
    void transfer_on_host(Peer& peer, Transfer& transfer);
    // These return what went wrong, if anything.
    std::optional<std::string> transfer_to_self(const Transfer& transfer);
    std::optional<std::string> transfer_by_socket(Peer& peer, const Transfer& transfer);
    void count(const Transfer& transfer);
    [[nodiscard]] AtomicsWay atomics_way() const;
    bool poll_while_finishing(bool& has_undelivered_work);

    Shared shared_;
    bool has_announced_traffic_ = false;
    bool is_runtime_gone_ = false;  // it may be, once `finish` has begun
    Supervisor supervisor_;
    std::optional<LocalAccess> local_access_;
};

}  // namespace btl_rdma
