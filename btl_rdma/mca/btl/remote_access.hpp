// The module's functions for put, get and atomics.
#pragma once

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma {

template <Threading Mode>
struct RemoteAccess {
    static void install();
    static void complete(Transfer& transfer);
};

void free_accesses();

}  // namespace btl_rdma
