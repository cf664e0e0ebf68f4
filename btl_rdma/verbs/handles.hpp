// Move-only owners of verbs objects and descriptors, so that member order is teardown order.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "btl_rdma/verbs/error.hpp"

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

// For calls that return null and set errno.
template <class T>
T* checked(T* object, const std::string& action) {
    if (object == nullptr) throw Error(action, errno);
    return object;
}

// For calls that return an error number (verbs), its negative (umad), or -1 with errno (librdmacm).
inline void check(int result, const std::string& action) {
    if (result != 0) throw Error(action, result == -1 ? errno : result < 0 ? -result : result);
}

class Descriptor {
  public:
    Descriptor() = default;
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    [[nodiscard]] int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

  private:
    int number_ = -1;
};

}  // namespace btl_rdma
