#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "btl_rdma/memory/gpu/accelerator.hpp"

namespace btl_rdma {

// The values of btl_rdma_gpu.
enum class GpuMode : std::uint8_t {
    kOff,     // no registration, no staging buffers and no windows; messages are still copied safely
    kStaged,  // no registration
    kAuto,
};

struct GpuSettings {
    GpuMode mode = GpuMode::kAuto;
    std::optional<std::size_t> limit{};        // of the registered bytes of each GPU
    const Accelerator* accelerator = nullptr;  // null if the process can have no GPU memory
    std::uint32_t processes_on_host = 1;
    // Tells the user why memory is staged. It is called once for each subject, on any thread.
    std::function<void(const std::string& subject, const std::string& text)> notify{};
};

}  // namespace btl_rdma
