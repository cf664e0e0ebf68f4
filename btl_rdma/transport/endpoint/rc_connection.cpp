#include "btl_rdma/transport/endpoint/rc_connection.hpp"

#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/transport/wire/ack_word.hpp"
#include "btl_rdma/verbs/pipe_signal.hpp"

namespace btl_rdma {
namespace {

constexpr std::uint32_t kSecondsBeforeKeepalive = 3;
// This is about as long as the default retries of InfiniBand and RoCE take.
constexpr std::uint32_t kSecondsBeforeGivingUp = 9;

}  // namespace

RcConnection::RcConnection(EndpointHandle& endpoint, const ConnectionKey& key, const ConnectionEnds& ends,
                           DeviceQueues& queues, CreditSlotPool& credit_slots, ReceivePools& receive_pools)
    : endpoint_(endpoint),
      key_(key),
      ends_(ends),
      device_index_(port().device->index),
      words_(credit_slots.take()),
      reservation_(queues, is_primary()),
      receives_(reservation_.uses_srq() ? &queues.srq()->queue() : nullptr),
      queue_pair_(reservation_.create_queue_pair()),
      qp_number_(queue_pair()->qp_num),
      rail_(queue_pair_, queues.send_depth(), reinterpret_cast<std::uintptr_t>(this) | kSendBit) {
    if (!is_primary() || reservation_.uses_srq()) return;
    if (!receive_pools.basic.provide(base_credits())) throw Shortage(receive_pools.basic.explain_shortage());
    receives_ = &private_rq_.emplace(receive_pools, device_index_, ReceivePoster(queue_pair_),
                                     queues.private_rq_depth());
}

void RcConnection::post_base_receives() {
    if (private_rq_ && !private_rq_->reserve(ReceiveQueue::Stock::kBasic, base_credits()))
        throw Error("the device refused a receive buffer");
}

RemoteAddress RcConnection::credit_slot_address() const {
    return {reinterpret_cast<std::uintptr_t>(&words_->incoming),
            words_.get_deleter().keys->remote[device_index_]};
}

LocalSpan RcConnection::span_of(const Le64& word) const {
    return {&word, sizeof word, words_.get_deleter().keys->local[device_index_]};
}

Rail::FenceWords RcConnection::fence_words() const {
    return {span_of(words_->read_sink),
            span_of(words_->outgoing.has_sent),
            {peer_credit_slot_.address + offsetof(CreditSlot, has_sent), peer_credit_slot_.rkey},
            span_of(words_->atomic_result)};
}

void RcConnection::post_proof(const ServiceGuard& /*proof*/) {
    rail_.start({}, fence_words());
    rail_.post_keepalive();
}

void RcConnection::start(const ServiceGuard& /*proof*/, const ConnectionTerms& terms) {
    is_started_ = is_proven_ = true;
    started_at_ = Clock::now();
    words_->outgoing.has_sent = 1;
    rail_.start({capabilities(), is_primary(), device_index_, ends_.remote_device, terms.megabits_per_second,
                 port().max_message_bytes, port().device->most_posted_reads(terms.read_depth)},
                fence_words());
    if (capabilities().responder_may_send_first || !ends_.initiator) return;
    WrBatch batch(sends());
    rail_.add_fence_write(batch, SendQueue::Signal::kWhenDue);
    batch.ring_doorbell();
}

bool RcConnection::has_become_ready() {
    can_send_ = is_up() && (capabilities().responder_may_send_first || ends_.initiator ||
                            load_remote_word(credit_slot().has_sent) != 0);
    return can_send_;
}

void RcConnection::note_fault(const Fault& fault) {
    if (fault_.is_vague()) fault_ = fault;
    can_send_ = false;
}

void RcConnection::add_acknowledgement(WrBatch& batch, std::uint64_t count) {
    words_->outgoing.acknowledged = encode_ack(count);
    batch.write(span_of(words_->outgoing.acknowledged), peer_credit_slot_);
}

std::uint32_t RcConnection::max_credits() const {
    if (private_rq_) return reservation_.queues().private_rq_depth();
    return capabilities().is_software ? kMostCredits : kCreditsBulk;
}

bool RcConnection::recycle(Frag& frag, bool succeeded) {
    // A private queue that has failed takes nothing back. Its buffers are freed with it.
    if (private_rq_ && (!succeeded || is_stopped_)) return true;
    return receives().recycle(&frag);
}

bool RcConnection::is_falling_silent(std::uint32_t seconds) const {
    return !capabilities().has_retry_limit && silent_seconds_ + seconds >= kSecondsBeforeGivingUp;
}

bool RcConnection::check_life(std::uint32_t seconds, std::uint32_t& keepalives_left) {
    if (!is_up()) return true;
    // A secondary connection gets no keepalives, so its silence means something only while it has work.
    if (!is_primary() && rail_.stripes_in_flight() == 0) note_heard();
    const bool awaits_answer = rail_.has_keepalive_in_flight() || rail_.stripes_in_flight() > 0 ||
                               sends().free_entries() == 0 || !can_send();
    if (awaits_answer || silent_seconds_ < kSecondsBeforeKeepalive) {
        const bool is_alive = !is_falling_silent(seconds);
        silent_seconds_ += seconds;
        return is_alive;
    }
    if (is_primary() && keepalives_left > 0) {
        rail_.post_keepalive();
        --keepalives_left;
    }
    return true;
}

void RcConnection::stop(const ServiceGuard& /*proof*/) {
    is_stopped_ = true;
    can_send_ = false;
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    const PipeSignalShield shield;
    ibv_modify_qp(queue_pair(), &attributes, IBV_QP_STATE);
}

void RcConnection::recover_srq_buffers(const ServiceGuard& /*proof*/) {
    if (reservation_.uses_srq()) receives().recover_from(connection_tag());
}

}  // namespace btl_rdma
