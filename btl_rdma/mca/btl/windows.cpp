#include "btl_rdma/mca/btl/windows.hpp"

#include <atomic>

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/runtime.hpp"
#include "btl_rdma/memory/lock_limit.hpp"

namespace btl_rdma {
namespace {

std::atomic<bool> has_given_notice{false};

const Keys* pin_window(const void* address, std::size_t size) {
    const Keys* keys = nullptr;
    const auto fits = [&] { return (keys = memory().acquire(address, size, kWindowAccess)) != nullptr; };
    if (!fits() && memory().could_make_room_for(address, size)) transport().make_room(fits);
    return keys;
}

std::string why_unpinned(const void* address, std::size_t size) {
    return memory().is_on_accelerator(address) ? "its " + describe_bytes(size) + " are GPU memory"
                                               : memory().explain_refusal(address, size);
}

}  // namespace

const Keys* open_window(const void* address, std::size_t size) noexcept {
    const Keys* registration = pin_window(address, size);
    const std::string cause = registration == nullptr && !has_given_notice ? why_unpinned(address, size) : "";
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
