#pragma once

#include <cstdint>
#include <optional>

#include "btl_rdma/transport/fault.hpp"
#include "btl_rdma/transport/send_queue.hpp"
#include "btl_rdma/transport/shared.hpp"
#include "connect/connection.hpp"

namespace btl_rdma {

// One queue pair to a peer. The lane in slot 0 carries all packets; the others only stripes of transfers.
class alignas(2 * SendQueue::kPlaces) Lane final : public Connection {
  public:
    // A send's wr_id is its lane with this bit set, and its place in the next; a receive's is its packet.
    static constexpr std::uint64_t kSendBit = 1;
    static Lane& of_send(std::uint64_t request_id) {
        return *reinterpret_cast<Lane*>(request_id & ~(kSendBit | SendQueue::kPlaceBits));
    }

    // Inside a visit.
    Lane(Shared& shared, Channel& channel, const ConnectionKey& key, const ConnectionEnds& ends);
    ~Lane() override;
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;

    ibv_qp* queue_pair() override { return queue_pair_.handle.get(); }
    PrivateData local_private_data() override;
    bool accept_private_data(const PrivateData& private_data) override;
    void start(std::uint8_t read_depth) override;

    [[nodiscard]] const ConnectionKey& key() const { return key_; }
    [[nodiscard]] const ConnectionEnds& ends() const { return ends_; }
    [[nodiscard]] const Port& port() const { return *ends_.local_port; }
    [[nodiscard]] std::uint8_t device_index() const { return device_index_; }
    [[nodiscard]] bool carries_messages() const { return key_.slot == 0; }
    [[nodiscard]] bool is_started() const { return is_started_; }
    [[nodiscard]] bool is_stopped() const { return is_stopped_; }
    [[nodiscard]] std::uint32_t most_posted_reads() const { return most_posted_reads_; }
    [[nodiscard]] const Fault& fault() const { return fault_; }
    Channel& channel() { return channel_; }
    SendQueue& sends() { return sends_; }

    bool can_send() { return can_send_ || has_become_ready(); }
    // Notes the fault and calls the service thread.
    [[gnu::cold]] void fail(const Fault& fault);
    void check_posts() {
        if (sends_.refusal() != 0) fail({Fault::Kind::kRefusedPost, sends_.refusal()});
    }
    // Nothing more lands or leaves, and the channel lets go of the lane. Inside a visit.
    void stop();
    void on_send_completion(const ibv_wc& completion);

    // How many receives the peer may use.
    [[nodiscard]] std::uint32_t base_window() const { return base_window_; }
    [[nodiscard]] bool has_own_receives() const { return own_receives_.has_value(); }
    // Returns what it has become.
    std::uint32_t widen_window(std::uint32_t wanted);
    void narrow_window();
    void recycle(Packet* packet, bool succeeded);

    [[nodiscard]] std::uint64_t acknowledgement_word() const { return load(words_->mailbox.acknowledged); }
    void add_acknowledgement(SendQueue::Chain& chain, std::uint64_t count);
    // A read completes only after the writes before it have been placed, and only if the link works.
    void add_mailbox_read(SendQueue::Chain& chain, const Stripe& stripe);

    // Tells the peer only that this end has spoken.
    void add_mailbox_write(SendQueue::Chain& chain, const Stripe& stripe = {});
    // For results that nobody reads.
    [[nodiscard]] LocalSpan sink() const { return span_of(words_->read_sink); }

    void note_heard() { silent_seconds_ = 0; }
    // Whether `check_life` would give the lane up unless something is heard first.
    [[nodiscard]] bool is_falling_silent(std::uint32_t seconds) const;
    // `seconds` after the last call. Spends one of `probes_left` if it has to ask whether the peer's adapter
    // is still there.
    void check_life(std::uint32_t seconds, std::uint32_t& probes_left);

  private:
    // Gives back what the adapter lent, also when the constructor throws.
    struct Seat {
        Seat(Adapter& adapter, bool carries_messages);
        ~Seat() { leave(); }
        Seat(const Seat&) = delete;
        Seat& operator=(const Seat&) = delete;
        void leave();

        Adapter& adapter;
        LaneQueue& queue;
        std::optional<SharedReceives> shared_receives;
        bool has_broken = false;
        bool is_taken = true;
    };

    static std::uint64_t load(const Le64& word) {
        const std::uint64_t raw =
            __atomic_load_n(reinterpret_cast<const std::uint64_t*>(&word), __ATOMIC_ACQUIRE);
        return std::bit_cast<Le64>(raw);
    }
    bool has_become_ready();
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): a message lane has one or the other
    ReceiveQueue& receives() { return own_receives_ ? *own_receives_ : *seat_.adapter.shared_receives(); }
    [[nodiscard]] LocalSpan span_of(const Le64& word) const;

    Shared& shared_;
    Channel& channel_;
    ConnectionKey key_;
    ConnectionEnds ends_;
    std::uint8_t device_index_;
    bool can_send_ = false;
    bool is_started_ = false;
    bool is_stopped_ = false;
    bool is_probing_ = false;
    Fault fault_;
    std::uint32_t silent_seconds_ = 0;
    std::uint32_t extra_receives_ = 0;
    RemoteSpan peer_mailbox_;
    std::uint32_t most_posted_reads_ = 1;
    MailboxPool::Lease words_;
    Seat seat_;
    std::uint32_t base_window_;
    std::optional<ReceiveQueue> own_receives_;
    FittedQueuePair queue_pair_;
    SendQueue sends_;
};

}  // namespace btl_rdma
