#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/base/little_endian.hpp"
#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// What may be done to registered memory besides reading it locally.
enum Access : unsigned {
    kLocalRead = 0,
    kLocalWrite = 1,  // a receive buffer
    kReadSink = 2,    // local write, and on iWARP the remote write that a read's sink needs
    kRemoteRead = 4,
    kRemoteWrite = 8,
    kRemoteAtomic = 16,  // left out on a device without atomics, where it is emulated
    kRelaxedOrder = 32,  // nobody polls this memory, so the device may reorder its writes
};

// Crosses hosts as it is. Indexed by Device::index of the memory's owner.
using RemoteKeys = std::array<Le32, kMaxDevices>;
using LocalKeys = std::array<std::uint32_t, kMaxDevices>;

// Names a window to its owner's processor, as remote keys name it to the devices. Crosses hosts as it is.
struct WindowKey {
    // In `served`: the window is the receive buffer of one message, which could not be pinned.
    static constexpr unsigned kForMessage = 0x100;

    Le32 slot;
    Le16 generation;  // 0 if the memory is no window
    // kRemoteRead and kRemoteWrite, for what the devices cannot do to this memory. The owner does it by
    // copying, and where it does the writes it also does the atomics.
    Le16 served;

    [[nodiscard]] bool exists() const { return generation != 0; }
    [[nodiscard]] bool serves(Access access) const { return (served & access) != 0; }
    [[nodiscard]] bool is_the_programs() const { return exists() && (served & kForMessage) == 0; }
};

// The keys of one range on every device, so that any rail can carry it.
struct Keys {
    // These two come first: Open MPI copies a handle's leading bytes to the peer.
    RemoteKeys remote{};
    WindowKey window{};
    LocalKeys local{};
};

// osc/rdma lays its locks out behind handles, so this keeps them aligned.
constexpr std::size_t kPublishedKeyBytes = offsetof(Keys, local);
static_assert(kPublishedKeyBytes % sizeof(std::uint64_t) == 0);

// What a pinned block is for.
enum class Claim : std::uint8_t {
    kEssential,  // the start, or a connection: it may take what is reserved for those
    kOptional,   // the transport can do without it
};

}  // namespace btl_rdma
