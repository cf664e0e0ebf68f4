#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

// Where an address in GPU memory lies.
struct GpuPlace {
    int gpu = 0;              // as the GPU's runtime numbers them
    bool is_movable = false;  // managed memory, whose pages the runtime moves between the GPU and the host
};

constexpr const char* kGpuFailure =
    "a copy to or from a GPU buffer failed. Look for the GPU runtime's own error";

// What Open MPI's accelerator interface offers for any vendor's GPUs. Callable from any thread.
class Accelerator {
  public:
    virtual ~Accelerator() = default;

    // The name of Open MPI's component: "cuda", "rocm" or "ze".
    [[nodiscard]] virtual std::string component() const = 0;
    // Nothing for host memory. The processor must not touch any other.
    [[nodiscard]] virtual std::optional<GpuPlace> locate(const void* address) const noexcept = 0;
    // A number that no later allocation at the same address will have. Nothing if the runtime fails, and 0 if
    // it is too old to have such numbers.
    [[nodiscard]] virtual std::optional<std::uint64_t> identity_of(int gpu,
                                                                   const void* address) const noexcept = 0;
    // Empty if the runtime fails.
    [[nodiscard]] virtual AddressRange allocation_of(int gpu, const void* address) const noexcept = 0;
    [[nodiscard]] virtual std::string pci_address_of(int gpu) const = 0;

    // Lets the GPU copy to and from that host memory at full speed. `unlock_pages` must follow a success.
    [[nodiscard]] virtual bool lock_pages(AddressRange range) const noexcept = 0;
    virtual void unlock_pages(AddressRange range) const noexcept = 0;

    // Copies between buffers, either of which may be GPU memory. When it returns true, the GPU can see the
    // bytes. It returns false if the GPU's runtime fails.
    [[nodiscard]] bool copy(void* to, const void* from, std::size_t size) const noexcept {
        count_staged(size);
        return copy_by_runtime(to, from, size);
    }
    // For bytes that Open MPI's convertor has copied.
    void count_staged(std::size_t bytes) const noexcept {
        staged_bytes_.fetch_add(bytes, std::memory_order_relaxed);
    }
    [[nodiscard]] std::uint64_t staged_bytes() const noexcept { return staged_bytes_; }

  private:
    [[nodiscard]] virtual bool copy_by_runtime(void* to, const void* from,
                                               std::size_t size) const noexcept = 0;

    mutable std::atomic<std::uint64_t> staged_bytes_{0};
};

}  // namespace btl_rdma
