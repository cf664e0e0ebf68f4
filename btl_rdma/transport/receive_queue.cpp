#include "btl_rdma/transport/receive_queue.hpp"

#include <array>

namespace btl_rdma {
namespace {

// Sends draw on the same pool, and must never find all of it posted.
constexpr std::size_t kLeftForSends = 8;

}  // namespace

ReceiveQueue::ReceiveQueue(PacketPool& pool, std::uint8_t device, ibv_srq* shared, std::uint32_t capacity)
    : pool_(pool), shared_(shared), device_(device), capacity_(capacity) {}

ReceiveQueue::ReceiveQueue(PacketPool& pool, std::uint8_t device, ibv_qp* own, std::uint32_t capacity)
    : pool_(pool), own_(own), device_(device), capacity_(capacity) {}

ReceiveQueue::~ReceiveQueue() {
    spares_.prepend(posted_);
    while (!spares_.empty()) PacketPool::give_back(spares_.pop_front());
}

bool ReceiveQueue::promise(std::uint32_t count) {
    if (promised_ + count > capacity_) return false;
    const std::uint32_t missing = promised_ + count > held_ ? promised_ + count - held_ : 0;
    while (missing > 0 && !pool_.has(missing + kLeftForSends)) {
        if (!pool_.grow()) return false;
    }
    for (std::uint32_t i = 0; i < missing; ++i) spares_.push_back(pool_.take());
    held_ += missing;
    spare_count_ += missing;
    if (!post_spares()) return false;
    promised_ += count;
    return true;
}

bool ReceiveQueue::recycle(Packet* packet) {
    if (!posted_.empty()) posted_.pop_front();
    if (held_ > promised_) {
        --held_;
        PacketPool::give_back(packet);
        return true;
    }
    spares_.push_back(packet);
    ++spare_count_;
    return (shared_ != nullptr && spare_count_ < kBatch) || post_spares();
}

bool ReceiveQueue::post_spares() {
    while (!spares_.empty()) {
        std::array<ibv_sge, kBatch> entries;
        std::array<ibv_recv_wr, kBatch> requests;
        std::size_t count = 0;
        for (Packet* packet = spares_.front(); packet != nullptr && count < kBatch; packet = packet->next) {
            entries[count] = {reinterpret_cast<std::uintptr_t>(packet->bytes()), kPacketBytes,
                              packet->keys->local[device_]};
            requests[count] = {reinterpret_cast<std::uintptr_t>(packet), requests.data() + count + 1,
                               &entries[count], 1};
            ++count;
        }
        requests[count - 1].next = nullptr;
        ibv_recv_wr* refused = requests.data();
        const int error = own_ != nullptr      ? ibv_post_recv(own_, requests.data(), &refused)
                          : shared_ != nullptr ? ibv_post_srq_recv(shared_, requests.data(), &refused)
                                               : EINVAL;
        if (error != 0) count = refused == nullptr ? 0 : static_cast<std::size_t>(refused - requests.data());
        for (; count > 0 && !spares_.empty(); --count, --spare_count_) {
            Packet* packet = spares_.pop_front();
            if (own_ != nullptr) posted_.push_back(packet);
        }
        if (error != 0) return false;
    }
    return true;
}

}  // namespace btl_rdma
