#include "btl_rdma/verbs/receive_poster.hpp"

#include <array>

namespace btl_rdma {

ReceivePoster::ReceivePoster(ibv_srq* srq, mlx5::CompletionRing* direct) : srq_(srq) {
    if (direct == nullptr) return;
    shared_ring_ = std::make_unique<mlx5::SharedReceiveRing>(mlx5::layout_of(srq));
    direct->attach(*shared_ring_);
}

ReceivePoster::ReceivePoster(const QpWithCaps& queue_pair)
    : private_ring_(queue_pair.direct ? &queue_pair.direct->receives() : nullptr),
      queue_pair_(queue_pair.handle.get()) {}

std::size_t ReceivePoster::post_by_provider(std::span<const ReceiveBuffer> buffers) {
    std::array<ibv_sge, kMostAtOnce> entries;
    std::array<ibv_recv_wr, kMostAtOnce> requests;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
        const ReceiveBuffer& buffer = buffers[i];
        entries[i] = {reinterpret_cast<std::uintptr_t>(buffer.address), buffer.length, buffer.lkey};
        requests[i] = {buffer.id, requests.data() + i + 1, &entries[i], 1};
    }
    requests[buffers.size() - 1].next = nullptr;
    ibv_recv_wr* refused = requests.data();
    const int error = is_shared() ? ibv_post_srq_recv(srq_, requests.data(), &refused)
                                  : ibv_post_recv(queue_pair_, requests.data(), &refused);
    if (error == 0) return buffers.size();
    return refused == nullptr ? 0 : static_cast<std::size_t>(refused - requests.data());
}

}  // namespace btl_rdma
