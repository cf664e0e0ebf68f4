// Move-only owners of verbs objects, so that member order is teardown order.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <utility>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma {

template <auto Destroy>
struct Destroyer {
    template <class T>
    void operator()(T* object) const {
        Destroy(object);
    }
};

template <class T, auto Destroy>
using Owner = std::unique_ptr<T, Destroyer<Destroy>>;

using DeviceList = Owner<ibv_device*, ibv_free_device_list>;
using Context = Owner<ibv_context, ibv_close_device>;
using ProtectionDomain = Owner<ibv_pd, ibv_dealloc_pd>;
using MemoryRegion = Owner<ibv_mr, ibv_dereg_mr>;
using CompletionChannel = Owner<ibv_comp_channel, ibv_destroy_comp_channel>;
using CompletionQueue = Owner<ibv_cq, ibv_destroy_cq>;
using SharedReceiveQueue = Owner<ibv_srq, ibv_destroy_srq>;
using QueuePair = Owner<ibv_qp, ibv_destroy_qp>;

}  // namespace btl_rdma
