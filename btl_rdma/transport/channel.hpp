#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/transport/backpressure.hpp"
#include "btl_rdma/transport/contact_sheet.hpp"
#include "btl_rdma/transport/ring_grant.hpp"
#include "btl_rdma/transport/served_access.hpp"
#include "btl_rdma/transport/transfer_queue.hpp"

namespace btl_rdma {

// The connections to a peer that have broken since anything last got through.
struct Trouble {
    Fault fault;  // the latest that names a cause
    const Port* port = nullptr;
    std::uint32_t losses = 0;
    std::uint64_t progress_mark = 0;
    Clock::time_point since;
    Clock::time_point latest;
};

// Everything between this process and one peer. It outlives its connections, and the numbering with it.
// Used under the gate. channel.cpp moves the data; channel_life.cpp follows the connections.
class Channel {
  public:
    Channel(Shared& shared, Peer& peer);

    Peer& peer() { return peer_; }
    Inbox& inbox() { return inbox_; }
    Outbox& outbox() { return outbox_; }

    // The application's side.
    bool send_now(const Message& message);
    // True if the message has left. Otherwise `progress` hands it back later.
    bool send(Outgoing& outgoing);
    void submit(Transfer& transfer);

    // The receive path's side.
    bool on_control(PacketKind kind, std::uint8_t tag, Bytes body);
    void on_receive_consumed(Lane& lane);
    [[gnu::cold]] void on_malformed_packet();
    // Posts whatever can be posted.
    void resume();
    void resume_from_stall();
    // The peer's messages have nowhere to wait, and then have room again.
    void pause_peer();
    void resume_peer();
    // Returns how many packets stay in flight.
    std::uint64_t reclaim_packets();

    // The lanes' side.
    void attach(Lane& lane);
    void on_started(Lane& lane);
    void on_stripe_done(const Lane& lane, const Stripe& stripe);
    void on_fault();
    void detach(Lane& lane);
    [[nodiscard]] bool is_closing_by_agreement() const {
        return peer_is_closing_ || closing_ >= Closing::kSaid;
    }
    // Whether nothing more can come from the peer, or it has consumed our word that we close.
    [[nodiscard]] bool has_agreed_to_close() const {
        return peer_is_closing_ || closing_ == Closing::kAgreed;
    }
    // Returns whether the peer is to pause.
    bool tell_backpressure_by_handshake();

    // The service thread's side.
    struct Wishes {
        std::vector<std::pair<ConnectionKey, std::uint64_t>> drops;
        bool connection = false;
        bool rails = false;
        bool no_rails = false;  // those still being connected are not wanted any more
    };
    Wishes take_wishes();
    void on_connect_failed(bool was_message_lane);
    // A driver may flush its queue pairs before it says that their port is down.
    void on_port_down(const Port& port, const Fault& fault);
    // `seconds` have passed since the last. True if the peer has sent something in them.
    bool tick(std::uint32_t seconds, std::uint32_t& probes_left);
    [[nodiscard]] bool is_falling_silent(std::uint32_t seconds) const;
    // Begins to give back the pinned memory that the peer's traffic holds. True while more may come back.
    bool shed_memory();
    // Has the peer acknowledge what it has, and use up so many receives. Does nothing while that is going on.
    void ask_for_flush(std::uint8_t receives);
    [[nodiscard]] bool is_open() const;
    [[nodiscard]] bool is_recovering() const { return is_recovering_; }
    [[nodiscard]] bool can_close() const;
    [[nodiscard]] bool is_closing() const { return closing_ != Closing::kNo || peer_is_closing_; }
    [[nodiscard]] std::uint64_t last_used() const { return last_used_; }
    [[nodiscard]] std::size_t lane_count() const { return rails_.size() + (lane_ != nullptr ? 1 : 0); }
    [[nodiscard]] const Lane* message_lane() const { return lane_; }
    [[nodiscard]] const Trouble& trouble() const { return trouble_; }
    // Whether there is work that no call of the application will come back for.
    [[nodiscard]] bool needs_service() const;
    void ask_to_close();

    // What the message lane has carried. Counting here keeps its port off the data path. Any thread
    // that holds Shared::tally_mutex may call it.
    void add_tallies_to(Counters& counters) const;

    // Says farewell once everything has been delivered. Sending again takes that back.
    void leave();
    [[nodiscard]] bool has_left() const { return lane_count() == 0 && !wants_connection(); }
    [[nodiscard]] bool has_undelivered_work() const;
    // Nothing more is tried. The service thread reports `reason` and then lets the work fail.
    void condemn(std::string reason);
    [[nodiscard]] const std::optional<std::string>& condemnation() const { return condemnation_; }
    void fail_work();

    [[nodiscard]] const std::optional<ContactSheet>& contact() const { return contact_; }
    void set_contact(ContactSheet contact);
    // Has `progress` fetch the contact sheet, which it does outside the gate.
    void ask_for_contact();

    Channel* next = nullptr;  // in Shared::stalled

  private:
    enum class Closing : std::uint8_t {
        kNo,
        kToAsk,
        kAsked,     // the peer drains and disconnects
        kDraining,  // the peer has asked
        kSaid,      // kClosing or kFarewell is in flight
        kAgreed,
    };

    [[nodiscard]] bool holds_new_work() const { return is_closing(); }
    [[nodiscard]] bool has_queued_work() const;
    [[nodiscard]] bool must_acknowledge() const;
    [[nodiscard]] bool wants_connection() const;
    [[nodiscard]] std::uint64_t progress_mark() const;
    void note_new_work();
    void send_packets(SendQueue::Chain& chain);
    void send_upkeep(SendQueue::Chain& chain);
    void send_closing(SendQueue::Chain& chain);
    void start_transfers();
    void take_back_grant();
    void settle();
    void stall();
    void ask_for_review();
    void detach_message_lane();
    void note_loss(const Lane& lane);

    Inbox inbox_;
    Outbox outbox_;
    Peer& peer_;
    Shared& shared_;
    Lane* lane_ = nullptr;  // the message lane, from the start of its handshake
    std::vector<Lane*> rails_;
    TransferQueue transfers_;
    ServedAccess served_;
    RingGrant grant_;
    Backpressure backpressure_;

    Closing closing_ = Closing::kNo;
    bool peer_is_closing_ = false;
    bool peer_has_left_ = false;
    bool is_leaving_ = false;
    bool is_recovering_ = false;
    bool has_failed_ = false;
    bool has_ever_connected_ = false;
    bool must_release_ring_ = false;
    bool is_stalled_ = false;
    bool waits_for_credits_ = false;
    bool review_is_due_ = false;
    bool connection_is_asked_ = false;
    bool rails_are_asked_ = false;
    bool rails_are_due_ = false;
    bool contact_is_asked_ = false;
    std::optional<std::uint8_t> flush_to_ask_;
    std::uint8_t padding_due_ = 0;         // to a peer that has asked for a flush
    std::uint64_t flush_heard_after_ = 0;  // so many packets
    std::uint32_t idle_seconds_ = 0;
    std::uint64_t stripes_done_ = 0;
    std::uint64_t received_at_tick_ = 0;
    std::uint64_t heard_at_tick_ = 0;
    std::uint64_t last_used_ = 0;
    std::size_t connected_index_ = 0;
    std::vector<std::pair<ConnectionKey, std::uint64_t>> orphaned_links_;
    Trouble trouble_;
    std::optional<ContactSheet> contact_;
    std::optional<std::string> condemnation_;
};

}  // namespace btl_rdma
