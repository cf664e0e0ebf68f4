#include "btl_rdma/mca/btl/windows.hpp"

#include <atomic>

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

std::atomic<bool> has_given_notice{false};

const Keys* pin_window(const void* address, std::size_t size) {
    const Keys* keys = nullptr;
    const auto fits = [&] { return (keys = memory().acquire(address, size, kWindowAccess)) != nullptr; };
    if (!fits() && memory().could_make_room_for(address, size)) transport().make_room(fits);
    return keys;
}

// Every peer gets the same keys, and may have any rail, so all devices register it.
const Keys* pin_gpu_window(GpuPlace place, AddressRange range) {
    GpuMemory& gpu = *memory().gpu();
    return gpu.prospect_at(place).nearest != 0 ? gpu.acquire(place, range, kAllDevices) : nullptr;
}

}  // namespace

const Keys* open_window(const void* address, std::size_t size) noexcept {
    const std::optional<GpuPlace> place = size != 0 ? memory().locate_on_gpu(address) : std::nullopt;
    const Keys* registration =
        place ? pin_gpu_window(*place, AddressRange::of(address, size)) : pin_window(address, size);
    // GPU memory has a notice of its own.
    const bool is_notice_due = registration == nullptr && !place && !has_given_notice;
    const std::string cause = is_notice_due ? memory().explain_refusal(address, size) : "";
    const Keys* keys = memory().open_window(address, size, registration);
    if (keys == nullptr) end_job("this process has too many windows and attached regions. Free some");
    if (cause.empty()) return keys;
    // Read-only memory that the devices can read is as fast as any.
    const bool is_slower = keys->window.serves(kRemoteRead) || is_writable(AddressRange::of(address, 1));
    if (is_slower && !has_given_notice.exchange(true) && OpenMpiRuntime::is_first_on_host("window"))
        say("a window is served by copying at its target, which is slower: " + cause);
    return keys;
}

}  // namespace btl_rdma
