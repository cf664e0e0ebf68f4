// Writes the WQEs of an SRQ, or of a queue pair's private receive queue. Receives need no doorbell.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "btl_rdma/verbs/mlx5/provider.hpp"
#include "btl_rdma/verbs/work.hpp"

namespace btl_rdma::mlx5 {

// What is kept of a posted buffer. The WQE cannot be asked, since it may be gone before its CQE is read.
struct PostedBuffer {
    std::uint64_t id;
    void* address;
};

// In both classes, `post` returns how many buffers there was room for, and `take` gives back the one that a
// CQE is about. Each buffer must hold the 64 bytes that a CQE can carry.

class SharedReceiveRing {
  public:
    explicit SharedReceiveRing(const SrqLayout& layout);

    std::size_t post(std::span<const ReceiveBuffer> buffers);
    // Entries complete in any order, and each goes to the end of the free list.
    const PostedBuffer& take(std::uint16_t wqe_index) {
        entries_[tail_].next = htobe16(wqe_index);
        tail_ = wqe_index;
        return posted_[wqe_index];
    }

  private:
    SrqWqe* entries_;
    __be32* record_;
    std::uint16_t head_;
    std::uint16_t tail_;  // is never posted, since the adapter follows each entry's link
    std::uint16_t count_ = 0;
    std::vector<PostedBuffer> posted_;
};

class PrivateReceiveRing {
  public:
    explicit PrivateReceiveRing(const QpLayout& layout);

    std::size_t post(std::span<const ReceiveBuffer> buffers);
    const PostedBuffer& take() { return posted_[taken_++ & (posted_.size() - 1)]; }

  private:
    DataSegment* entries_;
    __be32* record_;
    std::uint16_t count_ = 0;
    std::uint16_t taken_ = 0;
    std::vector<PostedBuffer> posted_;
};

}  // namespace btl_rdma::mlx5
