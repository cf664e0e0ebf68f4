#include "btl_rdma/verbs/mlx5/receive_ring.hpp"

#include <algorithm>

#include "btl_rdma/verbs/mlx5/doorbell.hpp"

namespace btl_rdma::mlx5 {
namespace {

PostedBuffer fill(DataSegment& segment, const ReceiveBuffer& buffer) {
    segment = DataSegment::of(reinterpret_cast<std::uintptr_t>(buffer.address), buffer.length, buffer.lkey);
    return {buffer.id, buffer.address};
}

}  // namespace

SharedReceiveRing::SharedReceiveRing(const SrqLayout& layout)
    : entries_(layout.entries), record_(layout.record), head_(layout.head), tail_(layout.tail) {
    // libmlx5 does not say how many entries there are.
    std::uint16_t highest = tail_;
    for (std::uint16_t index = head_; index != tail_; index = be16toh(entries_[index].next))
        highest = std::max(highest, index);
    posted_.resize(highest + 1);
}

std::size_t SharedReceiveRing::post(std::span<const ReceiveBuffer> buffers) {
    std::size_t done = 0;
    std::uint16_t head = head_;
    for (; done < buffers.size() && head != tail_; ++done) {
        SrqWqe& entry = entries_[head];
        posted_[head] = fill(entry.data, buffers[done]);
        head = be16toh(entry.next);
    }
    head_ = head;
    count_ += done;
    write_record(*record_, count_);
    return done;
}

PrivateReceiveRing::PrivateReceiveRing(const QpLayout& layout)
    : entries_(layout.receive_queue), record_(&layout.record->receives), posted_(layout.receive_entries) {}

std::size_t PrivateReceiveRing::post(std::span<const ReceiveBuffer> buffers) {
    const std::size_t room = posted_.size() - static_cast<std::uint16_t>(count_ - taken_);
    const std::size_t count = std::min(buffers.size(), room);
    for (const ReceiveBuffer& buffer : buffers.first(count)) {
        const std::size_t index = count_++ & (posted_.size() - 1);
        posted_[index] = fill(entries_[index], buffer);
    }
    write_record(*record_, count_);
    return count;
}

}  // namespace btl_rdma::mlx5
