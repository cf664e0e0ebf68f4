#include "btl_rdma/transport/endpoint/frag_sender.hpp"

#include <algorithm>
#include <utility>

namespace btl_rdma {
namespace {

using Target = TxWindow::Target;

constexpr std::size_t kPackedBodyBytes = kSegmentBytes - kHeaderBytes;

FragClass class_for(bool is_urgent) { return is_urgent ? FragClass::kUrgent : FragClass::kData; }

}  // namespace

template <std::size_t Lines>
bool FragSender::post_lines(FragSender& sender, Frag& frag) {
    const RingWrite write = sender.commit_to_ring<true>(frag, Lines * kLineBytes);
    return sender.sends_->post_unsignaled_write(write.from, write.to);
}

constexpr decltype(FragSender::kPostsByLines) FragSender::kPostsByLines =
    []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array<Post, sizeof...(Index)>{post_lines<Index + 1>...};
}
(std::make_index_sequence<std::tuple_size_v<decltype(kPostsByLines)>>());

void FragSender::renew_fast_send_budget() {
    fast_send_limit_ =
        has_waiting() ? 0 : tx_.sent() + std::min(tx_.sends_allowed(), sends_->unsignaled_budget());
}

void FragSender::post(WrBatch& batch, Frag& frag, Target target, FragClass frag_class) {
    FragHeader& header = frag.header();
    if (pools_.is_short() || needs_prompt_acknowledgement(header.plain_kind()))
        header.kind |= kAcknowledgeNow;
    if (target == Target::kRing) {
        ++counters_.other_ring_frags;
        const RingWrite write = commit_to_ring(frag, header.length);
        return batch.write(write.from, write.to);
    }
    batch.send(commit_to_receive_buffer(frag, header.length),
               frag_class == FragClass::kUrgent ? SendQueue::Solicit::kYes : SendQueue::Solicit::kNo);
}

bool FragSender::send_message(WrBatch& batch, const Message& message) {
    if (message.size() > kMaxBodyBytes ||
        !send_copy(batch, FragKind::kMessage, class_for(message.is_urgent), message))
        return false;
    counters_.count_sent(message.size());
    return true;
}

bool FragSender::send_copy(WrBatch& batch, FragKind kind, FragClass frag_class, const Message& body) {
    return send_frag(batch, kind, frag_class, body.size(), [&](std::byte* to) {
        body.copy_to(to);
        return body.tag;
    });
}

std::uint32_t FragSender::resend(WrBatch& batch) {
    std::uint32_t count = 0;
    for (; has_resends() && target_for(kFragBytes, FragClass::kControl) != Target::kNone; ++count) {
        // A resend wakes the peer's service thread, since both programs may be outside MPI.
        post(batch, tx_.take_resend(), Target::kReceiveBuffer, FragClass::kUrgent);
    }
    return count;
}

void FragSender::send_waiting(WrBatch& batch) {
    while (has_waiting() && !tx_.is_paused()) {
        const Outgoing& first = *waiting_.front();
        const std::size_t size = first.message.size();
        if (size > kMaxBodyBytes) {
            if (!send_segment(batch)) return;
        } else if (first.next != nullptr &&
                   record_bytes(size) + record_bytes(first.next->message.size()) <= kPackedBodyBytes) {
            if (!send_packed(batch)) return;
        } else {
            if (!send_message(batch, first.message)) return;
            finished_.push(*waiting_.pop_front());
        }
    }
}

bool FragSender::send_segment(WrBatch& batch) {
    Outgoing& outgoing = *waiting_.front();
    const Message& message = outgoing.message;
    const std::size_t left = message.size() - outgoing.bytes_taken;
    const bool is_last = left <= kMaxBodyBytes;
    std::size_t size = is_last ? left : most_segment_bytes_;
    const bool is_aligned = !is_last && outgoing.bytes_taken + size >= message.head.size() + kCutAlignment;
    if (is_aligned) size -= (outgoing.bytes_taken + size - message.head.size()) % kCutAlignment;
    Message part = message.part(outgoing.bytes_taken, size);
    if (!is_last) part.tag = is_aligned ? kAlignedCut : 0;
    if (!send_copy(batch, is_last ? FragKind::kLastSegment : FragKind::kSegment, FragClass::kData, part))
        return false;
    outgoing.bytes_taken += static_cast<std::uint32_t>(size);
    if (is_last) {
        counters_.count_sent(message.size());
        finished_.push(*waiting_.pop_front());
    }
    return true;
}

bool FragSender::send_packed(WrBatch& batch) {
    // Without this early test, a stalled endpoint would walk its waiting messages on every poll.
    if (target_for(kSegmentBytes, class_for(waiting_.front()->message.is_urgent)) == Target::kNone)
        return false;
    bool is_urgent = false;
    std::size_t size = 0;
    const Outgoing* end = waiting_.front();
    for (; end != nullptr && size + record_bytes(end->message.size()) <= kPackedBodyBytes; end = end->next) {
        size += record_bytes(end->message.size());
        is_urgent = is_urgent || end->message.is_urgent;
    }
    return send_frag(batch, FragKind::kBatch, class_for(is_urgent), size, [&](std::byte* to) {
        while (waiting_.front() != end) {
            Outgoing& outgoing = *waiting_.pop_front();
            const Message& message = outgoing.message;
            const RecordHeader record{static_cast<std::uint16_t>(message.size()), message.tag, {}};
            std::memcpy(to, &record, sizeof record);
            message.copy_to(to + sizeof record);
            to += record_bytes(message.size());
            counters_.count_sent(message.size());
            ++totals_.messages_packed;
            finished_.push(outgoing);
        }
        return std::uint8_t{0};
    });
}

void FragSender::attach(SendQueue& sends, std::uint8_t device_index, const Capabilities& capabilities,
                        const CreditSlot& credit_slot) {
    // Where it costs no packet, a segment holds a full 8 KiB of payload, so a round size leaves no stub.
    most_segment_bytes_ =
        capabilities.has_power_of_two_mtu ? kSegmentBytes - kHeaderBytes : kSegmentBytes + kCutAlignment - 1;
    sends_ = &sends;
    device_index_ = device_index;
    tx_.start(credit_slot);
    pools_.add(tx_);
}

void FragSender::requeue() {
    clear_fast_send_budget();
    sends_ = nullptr;
    tx_.requeue();
    pools_.remove(tx_);
}

void FragSender::fail_all() {
    tx_.discard_resends();
    while (has_waiting()) {
        waiting_.front()->failed = true;
        finished_.push(*waiting_.pop_front());
    }
}

}  // namespace btl_rdma
