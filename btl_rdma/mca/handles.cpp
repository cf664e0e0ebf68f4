#include "btl_rdma/mca/handles.hpp"

#include <atomic>
#include <cstring>

#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

// Below this, registering takes too little time to be worth hiding.
constexpr std::size_t kLeastDeferredBytes = 512 * 1024;

constexpr std::uint32_t kRendezvousSinkFlags = MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE;

Keys impossible_keys() {
    Keys keys;
    keys.remote.fill(UINT32_MAX);
    return keys;
}

const Keys unpinned = impossible_keys();

mca_btl_base_registration_handle_t* handle_of(const Keys* keys) {
    return reinterpret_cast<mca_btl_base_registration_handle_t*>(const_cast<Keys*>(keys));
}

unsigned access_for(std::uint32_t flags) {
    unsigned access = kLocalRead;
    if ((flags & MCA_BTL_REG_FLAG_LOCAL_WRITE) != 0) access |= kReadSink;
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_READ) != 0) access |= kRemoteRead;
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_WRITE) != 0) access |= kLocalWrite | kRemoteWrite;
    // A window is polled, and its locks rely on order. Any other buffer is looked at only after a completion.
    return access |
           ((flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) != 0 ? kLocalWrite | kRemoteAtomic : kRelaxedOrder);
}

void explain_unpinned_window(const void* address, std::size_t size) {
    static std::atomic<bool> is_explained{false};
    if (!is_explained.exchange(true)) say("for a window, " + memory().explain_refusal(address, size));
}

}  // namespace

mca_btl_base_registration_handle_t* register_memory(mca_btl_base_module_t* /*btl*/,
                                                    mca_btl_base_endpoint_t* /*endpoint*/, void* address,
                                                    std::size_t size, std::uint32_t flags) noexcept {
    if (flags == kRendezvousSinkFlags) {
        // ob1 asks for remote write here, but only ever reads into the buffer.
        const Keys* keys = size < kLeastDeferredBytes ? memory().acquire(address, size, kGetSinkAccess)
                                                      : memory().find(address, size, kGetSinkAccess);
        return handle_of(keys != nullptr ? keys : &unpinned);
    }
    const Keys* keys = memory().acquire(address, size, access_for(flags));
    if (keys != nullptr) return handle_of(keys);
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) != 0) explain_unpinned_window(address, size);
    // Open MPI can do without a buffer that is to be read remotely, but would wait for ever for any other.
    // A peer's put to this handle fails, and ob1 copies instead.
    return (flags & MCA_BTL_REG_FLAG_REMOTE_READ) != 0 ? nullptr : handle_of(&unpinned);
}

int deregister_memory(mca_btl_base_module_t* /*btl*/, mca_btl_base_registration_handle_t* handle) noexcept {
    if (const Keys* keys = local_keys_of(handle); keys != nullptr && is_running()) memory().release(keys);
    return OPAL_SUCCESS;
}

const Keys* local_keys_of(const mca_btl_base_registration_handle_t* handle) {
    const auto* keys = reinterpret_cast<const Keys*>(handle);
    return keys == &unpinned ? nullptr : keys;
}

std::optional<RemoteKeys> remote_keys_of(const mca_btl_base_registration_handle_t* handle) {
    if (handle == nullptr || std::memcmp(handle, &unpinned.remote, sizeof(RemoteKeys)) == 0)
        return std::nullopt;
    return read_as<RemoteKeys>(reinterpret_cast<const std::byte*>(handle));
}

}  // namespace btl_rdma
