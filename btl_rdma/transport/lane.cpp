#include "btl_rdma/transport/lane.hpp"

#include <bit>

#include "btl_rdma/transport/ack_word.hpp"
#include "btl_rdma/transport/channel.hpp"
#include "btl_rdma/verbs/pipe_signal.hpp"

namespace btl_rdma {
namespace {

constexpr std::uint32_t kSecondsBeforeProbe = 3;
// About what the default retries of InfiniBand and RoCE take.
constexpr std::uint32_t kSecondsBeforeGivingUp = 9;

}  // namespace

Lane::Seat::Seat(Adapter& adapter, bool carries_messages)
    : adapter(adapter),
      queue(adapter.queue_with_room()),
      shared_receives(carries_messages ? adapter.join_shared_receives() : std::nullopt) {
    ++queue.lanes;
}

void Lane::Seat::leave() {
    if (!std::exchange(is_taken, false)) return;
    --queue.lanes;
    if (shared_receives) adapter.leave_shared_receives(*shared_receives, has_broken);
}

Lane::Lane(Shared& shared, Channel& channel, const ConnectionKey& key, const ConnectionEnds& ends)
    : shared_(shared),
      channel_(channel),
      key_(key),
      ends_(ends),
      device_index_(port().device->index),
      words_(shared.mailboxes.take()),
      seat_(shared.adapter_of(*port().device), carries_messages()),
      base_window_(seat_.shared_receives ? seat_.shared_receives->window : kBackedWindow),
      queue_pair_(seat_.adapter.create_queue_pair(seat_.queue, seat_.shared_receives.has_value(),
                                                  carries_messages())),
      sends_(queue_pair_, seat_.adapter.send_depth(), reinterpret_cast<std::uintptr_t>(this) | kSendBit) {
    if (carries_messages() && !seat_.shared_receives) {
        PacketPool& buffers = shared.receive_buffers.basic;
        if (!buffers.provide(base_window_)) throw Error(shared.memory.explain_shortage(buffers.slab_bytes()));
        own_receives_.emplace(shared.receive_buffers, device_index_, queue_pair(),
                              seat_.adapter.own_receive_depth());
    }
    seat_.adapter.add(queue_pair()->qp_num, *this, carries_messages());
    ++shared.lane_count;
    shared.arrange_queues();
    channel.attach(*this);
}

Lane::~Lane() {
    const Gate::Visit visit(shared_.gate);
    const std::uint32_t number = queue_pair()->qp_num;
    shared_.absorb();
    stop();
    // Some providers discard a destroyed queue pair's completions and others keep them, so look both times.
    shared_.absorb();
    queue_pair_.handle.reset();
    shared_.absorb();
    seat_.adapter.remove(number, carries_messages());
    --shared_.lane_count;
    // These belong to the data path too, so they must go while the visit lasts.
    own_receives_.reset();
    words_.reset();
    seat_.leave();
    shared_.arrange_queues();
}

PrivateData Lane::local_private_data() {
    const Gate::Visit visit(shared_.gate);
    if (own_receives_ && !own_receives_->promise(ReceiveQueue::Stock::kBasic, base_window_))
        throw Error("the device refused a receive buffer");
    const bool is_paused = carries_messages() && channel_.tell_backpressure_by_handshake();
    const std::uint16_t tag =
        seat_.shared_receives ? seat_.shared_receives->connection_tag : kNoConnectionTag;
    return std::bit_cast<PrivateData>(LaneGreeting{channel_.inbox().received(),
                                                   reinterpret_cast<std::uintptr_t>(&words_->mailbox),
                                                   words_.get_deleter().keys->remote[device_index_],
                                                   static_cast<std::uint8_t>(base_window_), is_paused, tag});
}

bool Lane::accept_private_data(const PrivateData& private_data) {
    const Gate::Visit visit(shared_.gate);
    const auto theirs = std::bit_cast<LaneGreeting>(private_data);
    peer_mailbox_ = {theirs.mailbox_address, theirs.mailbox_key};
    if (ends_.remote_device >= kMaxDevices || is_stopped_) return false;
    return !carries_messages() || channel_.outbox().continue_from(theirs);
}

void Lane::start(std::uint8_t read_depth) {
    const Gate::Visit visit(shared_.gate);
    if (is_stopped_) return;
    is_started_ = true;
    most_posted_reads_ = port().device->most_posted_reads(read_depth);
    if (port().kind == PortKind::kIwarp && ends_.initiator) {
        SendQueue::Chain chain(sends_);
        add_mailbox_write(chain);
        chain.post();
        check_posts();
    }
    channel_.on_started(*this);
}

bool Lane::has_become_ready() {
    const bool may_speak =
        port().kind != PortKind::kIwarp || ends_.initiator || load(words_->mailbox.spoken) != 0;
    can_send_ = is_started_ && !is_stopped_ && !fault_ && may_speak;
    return can_send_;
}

void Lane::fail(const Fault& fault) {
    if (is_stopped_) return;
    if (fault_.is_vague()) fault_ = fault;
    can_send_ = false;
    channel_.on_fault();
}

void Lane::stop() {
    if (std::exchange(is_stopped_, true)) return;
    can_send_ = false;
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    {
        const PipeSignalShield shield;
        ibv_modify_qp(queue_pair(), &attributes, IBV_QP_STATE);
    }
    narrow_window();
    // The peer may have sent before this end started, or before it heard of a close.
    seat_.has_broken = !channel_.has_agreed_to_close();
    channel_.detach(*this);
}

void Lane::on_send_completion(const ibv_wc& completion) {
    if (completion.status != IBV_WC_SUCCESS) return fail({Fault::Kind::kCompletion, completion.status});
    sends_.note_completed(completion.wr_id);
    while (const std::optional<Stripe> stripe = sends_.take_completed()) {
        if (stripe->bytes == 0) continue;
        note_heard();
        if (stripe->transfer == nullptr) is_probing_ = false;
        channel_.on_stripe_done(*this, *stripe);
    }
}

std::uint32_t Lane::widen_window(std::uint32_t wanted) {
    const std::uint32_t most = own_receives_ ? std::min(wanted, seat_.adapter.own_receive_depth()) : wanted;
    const std::uint32_t more = most - base_window_ - extra_receives_;
    if (receives().promise(ReceiveQueue::Stock::kLent, more)) extra_receives_ += more;
    return base_window_ + extra_receives_;
}

void Lane::narrow_window() {
    if (extra_receives_ != 0)
        receives().withdraw(ReceiveQueue::Stock::kLent, std::exchange(extra_receives_, 0));
}

void Lane::recycle(Packet* packet, bool succeeded) {
    // A dead queue of its own takes nothing back; its buffers are freed with it.
    if (own_receives_ && (!succeeded || is_stopped_)) return;
    if (!receives().recycle(packet)) fail({Fault::Kind::kRefusedPost, EIO});
}

LocalSpan Lane::span_of(const Le64& word) const {
    return {&word, sizeof word, words_.get_deleter().keys->local[device_index_]};
}

void Lane::add_acknowledgement(SendQueue::Chain& chain, std::uint64_t count) {
    words_->outgoing.acknowledged = encode_ack(count);
    chain.add(IBV_WR_RDMA_WRITE, span_of(words_->outgoing.acknowledged), peer_mailbox_);
}

void Lane::add_mailbox_read(SendQueue::Chain& chain, const Stripe& stripe) {
    chain.add(IBV_WR_RDMA_READ, sink(), peer_mailbox_, stripe);
}

void Lane::add_mailbox_write(SendQueue::Chain& chain, const Stripe& stripe) {
    words_->outgoing.spoken = 1;
    chain.add(IBV_WR_RDMA_WRITE, span_of(words_->outgoing.spoken),
              {peer_mailbox_.address + offsetof(Mailbox, spoken), peer_mailbox_.key}, stripe);
}

bool Lane::is_falling_silent(std::uint32_t seconds) const {
    return port().kind == PortKind::kIwarp && silent_seconds_ + seconds >= kSecondsBeforeGivingUp;
}

void Lane::check_life(std::uint32_t seconds, std::uint32_t& probes_left) {
    if (!is_started_ || fault_) return;
    const bool awaits_answer =
        is_probing_ || sends_.stripes_in_flight() > 0 || sends_.free_slots() == 0 || !can_send();
    if (awaits_answer || silent_seconds_ < kSecondsBeforeProbe) {
        if (is_falling_silent(seconds)) fail({Fault::Kind::kSilence});
        silent_seconds_ += seconds;
        return;
    }
    if (!carries_messages() || probes_left == 0) return;
    SendQueue::Chain chain(sends_);
    add_mailbox_read(chain, kProbe);
    chain.post();
    is_probing_ = true;
    --probes_left;
    check_posts();
}

}  // namespace btl_rdma
