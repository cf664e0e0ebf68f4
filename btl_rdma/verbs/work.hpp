// What the queues are given and what they give back, whoever drives them.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace btl_rdma {

struct LocalSpan {
    const void* address = nullptr;
    std::uint32_t length = 0;
    std::uint32_t lkey = 0;
};

struct RemoteAddress {
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
};

struct ReceiveBuffer {
    std::uint64_t id;
    void* address;
    std::uint32_t length;
    std::uint32_t lkey;
};

struct Completion {
    std::uint64_t id;
    ibv_wc_status status;
    std::uint32_t qp_number;
    std::uint32_t bytes;  // of a receive that has succeeded
};

}  // namespace btl_rdma
