// The module's functions for messages.
#pragma once

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma {

template <Threading Mode>
struct Sending {
    static void install();
    static void complete(Outgoing& outgoing);
};

void free_descriptors();

}  // namespace btl_rdma
