#pragma once

#include <cstddef>

namespace btl_rdma {

// GPU memory, which is never registered and which the processor must not touch. Callable from any thread.
class Accelerator {
  public:
    virtual ~Accelerator() = default;
    [[nodiscard]] virtual bool owns(const void* address) const noexcept = 0;
    // Copies between buffers, either of which may be GPU memory. Returns false if the GPU's runtime fails.
    [[nodiscard]] virtual bool copy(void* to, const void* from, std::size_t size) const noexcept = 0;
};

}  // namespace btl_rdma
