// Any memory can be a window: what cannot be pinned is served by copying.
#pragma once

#include <cstddef>

#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

// Ends the job if the process has too many windows, since osc/rdma may take a refusal for a passing shortage.
const Keys* open_window(const void* address, std::size_t size) noexcept;

}  // namespace btl_rdma
