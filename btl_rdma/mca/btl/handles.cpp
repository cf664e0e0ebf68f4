#include "btl_rdma/mca/btl/handles.hpp"

#include "btl_rdma/mca/btl/gpu_access.hpp"
#include "btl_rdma/mca/btl/windows.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/memory/window_table.hpp"

namespace btl_rdma {
namespace {

// Below this, registering takes too little time to be worth hiding.
constexpr std::size_t kLeastDeferredBytes = 512 * 1024;

constexpr std::uint32_t kRendezvousSinkFlags = MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE;

const Keys unpinned;  // it names neither a window nor a registration
bool may_read_messages = true;

mca_btl_base_registration_handle_t* handle_of(const Keys* keys) {
    return reinterpret_cast<mca_btl_base_registration_handle_t*>(const_cast<Keys*>(keys));
}

// Unlike a window, such a buffer is looked at only after a completion, so its bytes may land in any order.
unsigned access_for(std::uint32_t flags) {
    unsigned access = kRelaxedOrder;
    if ((flags & MCA_BTL_REG_FLAG_LOCAL_WRITE) != 0) access |= kReadSink;
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_READ) != 0) access |= kRemoteRead;
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_WRITE) != 0) access |= kLocalWrite | kRemoteWrite;
    return access;
}

}  // namespace

mca_btl_base_registration_handle_t* register_memory(mca_btl_base_module_t* /*btl*/,
                                                    mca_btl_base_endpoint_t* endpoint, void* address,
                                                    std::size_t size, std::uint32_t flags) noexcept {
    flags &= MCA_BTL_REG_FLAG_ACCESS_ANY;  // only some builds of Open MPI mark GPU memory
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) != 0) return handle_of(open_window(address, size));
    if (flags == MCA_BTL_REG_FLAG_REMOTE_READ && !may_read_messages) return nullptr;
    const bool is_for_one_peer = endpoint != nullptr && endpoint != MCA_BTL_ENDPOINT_ANY;
    const DeviceSet devices =
        is_for_one_peer ? transport().devices_for(peer_of(endpoint)).for_transfer(size) : kAllDevices;
    if (flags == kRendezvousSinkFlags) {
        // ob1 asks for remote write here, but only ever reads into the buffer.
        const Keys* keys = size < kLeastDeferredBytes
                               ? memory().acquire(address, size, kGetSinkAccess, devices)
                               : memory().find(address, size, kGetSinkAccess, devices);
        return handle_of(keys != nullptr ? keys : &unpinned);
    }
    const Keys* keys = memory().acquire(address, size, access_for(flags), devices);
    if (keys != nullptr) return handle_of(keys);
    // Open MPI can do without a buffer that is to be read remotely, but would wait for ever for any other.
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_READ) != 0) {
        Bytes bytes(static_cast<const std::byte*>(address), size);
        return handle_of(
            register_gpu_source(is_for_one_peer ? &peer_of(endpoint) : nullptr, bytes, Parts::kNotAllowed));
    }
    // ob1 copies after a put that fails, but then leaks its fragment and the source's registration.
    if ((flags & MCA_BTL_REG_FLAG_REMOTE_WRITE) != 0) {
        keys = memory().windows().open(AddressRange::of(address, size), nullptr,
                                       kRemoteWrite | WindowKey::kForMessage);
    }
    return handle_of(keys != nullptr ? keys : &unpinned);
}

int deregister_memory(mca_btl_base_module_t* /*btl*/, mca_btl_base_registration_handle_t* handle) noexcept {
    const auto* keys = reinterpret_cast<const Keys*>(handle);
    if (keys == nullptr || keys == &unpinned || !is_running()) return OPAL_SUCCESS;
    keys->window.exists() ? memory().close_window(keys) : memory().release(keys);
    return OPAL_SUCCESS;
}

const Keys* local_keys_of(const mca_btl_base_registration_handle_t* handle) {
    const auto* keys = reinterpret_cast<const Keys*>(handle);
    return keys == nullptr || keys == &unpinned || keys->window.served != 0 ? nullptr : keys;
}

bool address_to(const mca_btl_base_registration_handle_t* handle, Transfer& transfer) {
    const auto* bytes = reinterpret_cast<const std::byte*>(handle);
    transfer.remote_keys = read_as<RemoteKeys>(bytes + offsetof(Keys, remote));
    transfer.window = read_as<WindowKey>(bytes + offsetof(Keys, window));
    return transfer.window.exists() || transfer.window.slot != 0;
}

void allow_rendezvous_by_read(bool is_allowed) { may_read_messages = is_allowed; }
bool allows_rendezvous_by_read() { return may_read_messages; }

}  // namespace btl_rdma
