// Reads an x86-64 instruction that stores to memory, so that it can be carried out elsewhere.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>

namespace btl_rdma::sim {

struct Store {
    std::array<char, 64> data;
    uint32_t size;
};

// Returns what the interrupted instruction would have stored, and moves the thread past it. It knows the
// moves of 8 to 64 bytes from a register, and ends the program on any other instruction.
Store skip_store(ucontext_t& context);

}  // namespace btl_rdma::sim
