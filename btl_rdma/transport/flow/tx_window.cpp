#include "btl_rdma/transport/flow/tx_window.hpp"

#include <utility>

#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/transport/wire/ack_word.hpp"

namespace btl_rdma {
namespace {

// The last two of the frags that may be in flight are kept for urgent ones.
constexpr std::uint32_t kMaxOrdinaryInFlight = kMaxFragsInFlight - 2;
static_assert(kMostCredits <= kMaxOrdinaryInFlight);

bool are_valid_credits(std::uint32_t credits) {
    return credits >= kCreditsPrivateRq && credits <= kMostCredits;
}

bool outlives_connection(Frag& frag) { return frag.header().plain_kind() < FragKind::kNothing; }

bool has_data(const Fifo<Frag>& frags) {
    for (Frag* frag = frags.front(); frag != nullptr; frag = frag->next) {
        if (outlives_connection(*frag)) return true;
    }
    return false;
}

std::uint64_t length_of(const Fifo<Frag>& frags) {
    std::uint64_t length = 0;
    for (const Frag* frag = frags.front(); frag != nullptr; frag = frag->next) ++length;
    return length;
}

}  // namespace

bool TxWindow::has_unacknowledged_data() const { return has_data(to_resend_) || has_data(in_flight_); }

TxWindow::Target TxWindow::target_for(std::size_t length, FragClass frag_class) const {
    const bool is_urgent = frag_class == FragClass::kUrgent;
    if (in_flight() >= (is_urgent ? kMaxFragsInFlight : kMaxOrdinaryInFlight)) return Target::kNone;
    const bool has_credit = is_urgent ? credits_used_ < credits_ : has_ordinary_credit();
    const bool fits_ring = frag_class == FragClass::kData && ring_.has_room_for(length);
    if (fits_ring && (length <= kRingPreferredBytes || !has_credit)) return Target::kRing;
    return has_credit ? Target::kReceiveBuffer : Target::kNone;
}

std::uint32_t TxWindow::sends_allowed() const {
    if (is_paused_ || !to_resend_.empty() || in_flight() >= kMaxOrdinaryInFlight) return 0;
    return kMaxOrdinaryInFlight - static_cast<std::uint32_t>(in_flight());
}

void TxWindow::reclaim() {
    if (credit_slot_ == nullptr) return;
    // If the credit slot has overtaken the count that rode on a frag, the difference wraps round to more
    // than is in flight.
    const std::uint32_t advance = heard_acknowledged_ - static_cast<std::uint32_t>(acknowledged_);
    std::uint64_t count = advance <= in_flight() ? acknowledged_ + advance : acknowledged_;
    if (const std::uint64_t word = load_remote_word(credit_slot_->acknowledged); word != last_ack_word_) {
        last_ack_word_ = word;
        count = decode_ack(word, count, sent_);
    }
    heard_acknowledged_ = static_cast<std::uint32_t>(count);
    release_oldest(count - acknowledged_);
    acknowledged_ = count;
    is_plain_run_ = is_plain_run_ || in_flight_.empty();
}

void TxWindow::release_oldest(std::uint64_t count) {
    if (count == 0) return;
    if (is_plain_run_ && count == in_flight()) {
        in_flight_.move_all_onto(*in_flight_.front()->free_list);
        return ring_.release_all();
    }
    std::uint32_t cost = 0;
    in_flight_.pop_each(count, [&cost](Frag& frag) {
        cost += frag.cost;
        frag.release();
    });
    ring_.release(cost % kCreditCost);
    credits_used_ -= cost / kCreditCost;
}

bool TxWindow::accept(const Grant& grant) {
    if (!are_valid_credits(grant.credits) || grant.ring_address == 0) return false;
    if (ring_.exists()) {
        // A second grant only adds credits.
        return ring_.is_at(grant.ring_address) && std::exchange(credits_, grant.credits) <= grant.credits;
    }
    // The grant acknowledges all that went into an earlier ring, whose spans must not count for this one.
    reclaim();
    ring_ = RingWriter(grant.ring_address, grant.ring_rkey);
    credits_ = grant.credits;
    return true;
}

void TxWindow::give_up_grant() {
    ring_ = {};
    credits_ = base_credits_;
}

void TxWindow::requeue() {
    reclaim();
    give_up_grant();
    credit_slot_ = nullptr;
    credits_used_ = 0;
    sent_ = acknowledged_;
    to_resend_.prepend(in_flight_);
    if (!has_data(to_resend_)) {
        for (; !to_resend_.empty(); ++dropped_) take_resend().release();
    }
    // A frag that concerned the old connection keeps its number, so that those behind it keep theirs.
    for (Frag* frag = to_resend_.front(); frag != nullptr; frag = frag->next) {
        if (!outlives_connection(*frag)) frag->header().describe(FragKind::kNothing, 0, kHeaderBytes);
    }
}

bool TxWindow::resync(const PrimaryPrivateData& peer) {
    const std::uint64_t received = peer.received;
    const std::uint64_t unconfirmed = dropped_ + length_of(to_resend_);
    if (!are_valid_credits(peer.credits) || received - acknowledged_ > unconfirmed) return false;
    for (; acknowledged_ < received; ++acknowledged_) {
        if (to_resend_.empty()) {
            --dropped_;
        } else {
            take_resend().release();
        }
    }
    sent_ = acknowledged_;
    heard_acknowledged_ = static_cast<std::uint32_t>(acknowledged_);
    credits_ = base_credits_ = peer.credits;
    is_paused_ = peer.is_paused != 0;
    tag_seal_ = seal_of_tag(peer.connection_tag);
    return true;
}

void TxWindow::start(const CreditSlot& slot) {
    credit_slot_ = &slot;
    last_ack_word_ = 0;
    dropped_ = 0;
}

void TxWindow::discard_resends() {
    while (!to_resend_.empty()) take_resend().release();
}

}  // namespace btl_rdma
