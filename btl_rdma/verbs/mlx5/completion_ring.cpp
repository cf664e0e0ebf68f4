#include "btl_rdma/verbs/mlx5/completion_ring.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace btl_rdma::mlx5 {
namespace {

using Kind = Cqe::Kind;

constexpr std::size_t kArmRegister = 0x20;

constexpr std::array<std::pair<std::uint8_t, ibv_wc_status>, 13> kSyndromes{{
    {0x01, IBV_WC_LOC_LEN_ERR},
    {0x02, IBV_WC_LOC_QP_OP_ERR},
    {0x04, IBV_WC_LOC_PROT_ERR},
    {0x05, IBV_WC_WR_FLUSH_ERR},
    {0x06, IBV_WC_MW_BIND_ERR},
    {0x10, IBV_WC_BAD_RESP_ERR},
    {0x11, IBV_WC_LOC_ACCESS_ERR},
    {0x12, IBV_WC_REM_INV_REQ_ERR},
    {0x13, IBV_WC_REM_ACCESS_ERR},
    {0x14, IBV_WC_REM_OP_ERR},
    {0x15, IBV_WC_RETRY_EXC_ERR},
    {0x16, IBV_WC_RNR_RETRY_EXC_ERR},
    {0x22, IBV_WC_REM_ABORT_ERR},
}};

[[gnu::cold]] ibv_wc_status status_of_error(const Cqe& cqe) {
    const auto* found =
        std::ranges::find(kSyndromes, cqe.syndrome, [](const auto& each) { return each.first; });
    return found == kSyndromes.end() ? IBV_WC_GENERAL_ERR : found->second;
}

template <class Ring>
Ring* find(const std::unordered_map<std::uint32_t, Ring*>& rings, std::uint32_t qp_number) {
    const auto found = rings.find(qp_number);
    return found == rings.end() ? nullptr : found->second;
}

}  // namespace

CompletionRing::CompletionRing(const CqLayout& layout) : next_(nullptr), layout_(layout) {
    // The first pass writes an owner bit of 0, so with a 1 here that bit alone tells a new entry.
    for (std::uint32_t i = 0; i < layout.entry_count; ++i) entry(i).kind_and_owner |= Cqe::kOwner;
    next_ = &entry(0);
}

bool CompletionRing::take_any(Completion& completion) {
    bool is_wanted = false;
    do {
        is_wanted = decode(*next_, completion);
        advance();
    } while (!is_wanted && is_ready());
    return is_wanted;
}

bool CompletionRing::decode(const Cqe& cqe, Completion& completion) {
    const Kind kind = cqe.kind();
    const std::uint16_t wqe_index = be16toh(cqe.wqe_index);
    completion.qp_number = cqe.qp_number();
    completion.status = IBV_WC_SUCCESS;
    completion.bytes = 0;
    const bool is_received =
        kind >= Kind::kReceivedWriteWithImmediate && kind <= Kind::kReceivedWithInvalidate;
    if (is_received || kind == Kind::kReceiveError) {
        PrivateReceiveRing* const own = find(receivers_, completion.qp_number);
        const PostedBuffer& buffer = own != nullptr ? own->take() : shared_->take(wqe_index);
        completion.id = buffer.id;
        if (!is_received) {
            completion.status = status_of_error(cqe);
            return true;
        }
        completion.bytes = be32toh(cqe.bytes);
        if (cqe.is_scattered()) {
            const Cqe* const data = (cqe.kind_and_owner & Cqe::kScatteredHere) != 0 ? &cqe : &cqe - 1;
            std::memcpy(buffer.address, data, std::min<std::size_t>(completion.bytes, sizeof(Cqe)));
        }
        return true;
    }
    SendRing* const sender = cqe.is_send() ? find(senders_, completion.qp_number) : nullptr;
    if (sender == nullptr) return false;
    completion.id = sender->take_id(wqe_index);
    // The kernel lets the result of a read come in its CQE only on a queue pair that signals every request.
    // Should that change, the read must not seem to have landed.
    if (kind == Kind::kSendError) {
        completion.status = status_of_error(cqe);
    } else if (cqe.is_scattered()) {
        completion.status = IBV_WC_GENERAL_ERR;
    }
    return true;
}

void CompletionRing::detach(std::uint32_t qp_number) {
    senders_.erase(qp_number);
    const bool had_private_ring = receivers_.erase(qp_number) != 0;
    for (std::uint32_t count = consumed_; count != consumed_ + layout_.entry_count; ++count) {
        Cqe& cqe = entry(count);
        const std::uint8_t owner = __atomic_load_n(&cqe.kind_and_owner, __ATOMIC_ACQUIRE) & Cqe::kOwner;
        if (owner != owner_at(count)) return;
        if (cqe.qp_number() != qp_number) continue;
        cqe.opcode_and_qp_number = 0;
        if (had_private_ring) cqe.kind_and_owner = static_cast<std::uint8_t>(Kind::kSend) << 4 | owner;
    }
}

// The adapter ignores a request whose sequence number it has answered already.
void CompletionRing::arm(bool only_solicited) {
    const std::uint32_t consumed = be32toh(__atomic_load_n(&layout_.record->consumed, __ATOMIC_RELAXED));
    const std::uint32_t request = (events_ & 3) << 28 | (only_solicited ? 1U << 24 : 0) | consumed;
    write_record(layout_.record->arm, request);
    write_register(layout_.registers + kArmRegister, htobe64(std::uint64_t{request} << 32 | layout_.number));
}

}  // namespace btl_rdma::mlx5
