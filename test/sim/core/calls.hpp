// What the stand-ins for library calls have in common. All of it is called without the lock.
#pragma once

#include <cerrno>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

inline std::nullptr_t refuse(int error) {
    errno = error;
    return nullptr;
}
inline int report(int error) { return error ? errno = error : 0; }

// Runs `fill` under the lock on a new handle. It returns an error number, which undoes the creation.
template <class Visible, class Handle, class Filler>
Visible* create(Filler fill) {
    auto* handle = new Handle{};
    int error = 0;
    {
        const Guard guard;
        error = fill(*handle);
    }
    if (!error) return reinterpret_cast<Visible*>(handle);
    delete handle;
    return refuse(error);
}

int destroy_shared(Object& object);

// Opens a context that is librdmacm's own, and so no leak. Each preloaded library has its way.
ibv_context* open_library_context(Device& device);

}  // namespace btl_rdma::sim
