// Moves bytes between any two processes of the run, without their help.
#pragma once

#include <sys/uio.h>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

struct Buffer {
    pid_t pid = 0;
    size_t count = 0;
    uint64_t length = 0;
    std::array<iovec, kMaxScatter + 2> parts;

    void add(uint64_t address, uint64_t bytes);
    Buffer slice(uint64_t offset, uint64_t bytes) const;
};

Buffer own_buffer(const void* data, uint64_t bytes);

enum class Copied : uint8_t { kAll, kUnmapped, kProcessGone };

// Copies between buffers of one length, in no set order.
Copied copy_piece(const Buffer& from, const Buffer& to);
// Copies all of `from`; the last word and then the last byte land after the rest.
Copied copy_in_order(const Buffer& from, const Buffer& to);
// Copies in seeded random order, slowly enough for a reader that polls to see the states between.
Copied copy_scrambled(const Buffer& from, const Buffer& to);

}  // namespace btl_rdma::sim
