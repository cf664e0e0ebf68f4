#include "btl_rdma/transport/endpoint/ring_loan.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

using Loan = RxWindow::Loan;

constexpr std::uint32_t kCreditsUsedBetweenOffers = 64;

}  // namespace

void RingLoan::offer(RcConnection& primary) {
    credits_until_offer_ = kCreditsUsedBetweenOffers;
    if (!rings_.is_lending()) return;
    if (rx_.loan() == Loan::kNone) {
        if (rings_.add(primary.endpoint())) rx_.grant(back_credits(primary, kCreditsWithRing));
    } else if (rx_.loan() == Loan::kGranted && rx_.credits() == kCreditsWithRing &&
               rings_.has_room_for_bulk()) {
        std::uint32_t credits = back_credits(primary, kMostCredits);
        if (credits == kCreditsWithRing) credits = back_credits(primary, kCreditsBulk);
        if (credits == kCreditsWithRing) return;
        rings_.find(primary.endpoint())->is_bulk = true;
        rx_.grant(credits);
    }
}

std::uint32_t RingLoan::back_credits(RcConnection& primary, std::uint32_t wanted) {
    const std::uint32_t credits = std::min(wanted, primary.max_credits());
    return primary.receives().reserve(ReceiveQueue::Stock::kLent, credits - rx_.credits()) ? credits
                                                                                           : rx_.credits();
}

Grant RingLoan::grant(const RcConnection& primary) const {
    const PinnedBlock& block = *rings_.find(primary.endpoint())->block;
    return {reinterpret_cast<std::uintptr_t>(block.data), block.keys.remote[primary.device_index()],
            rx_.credits()};
}

void RingLoan::end(RcConnection& primary) {
    if (RingTable::Ring* ring = rings_.find(primary.endpoint())) rings_.remove(*ring);
    primary.receives().unreserve(ReceiveQueue::Stock::kLent, rx_.lent_credits());
    rx_.end_loan();
    credits_until_offer_ = kCreditsUsedByABusyPeer;
}

}  // namespace btl_rdma
