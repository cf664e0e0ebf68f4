#pragma once

#include <thread>
#include <utility>

#include "btl_rdma/base/signals_blocked.hpp"

namespace btl_rdma {

// Starts a thread that has all signals blocked, so that it never runs the application's signal handlers.
// Every thread of the plugin is started here. Throws std::system_error, as std::thread does.
template <class Function, class... Arguments>
[[nodiscard]] std::thread start_thread(Function&& function, Arguments&&... arguments) {
    const SignalsBlocked blocked;
    return std::thread(std::forward<Function>(function), std::forward<Arguments>(arguments)...);
}

}  // namespace btl_rdma
