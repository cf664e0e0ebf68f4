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

// Stands in place of a key for a device on which the range is not registered.
constexpr std::uint32_t kNoKey = UINT32_MAX;

// A range's rkey on each device, indexed by Device::index at the memory's owner. It is sent to peers byte for
// byte.
using RemoteKeys = std::array<Le32, kMaxDevices>;
using LocalKeys = std::array<std::uint32_t, kMaxDevices>;

// Identifies a window in its owner's WindowTable, for accesses that the owner's processor carries out in
// place of a device. For a buffer that is no window, `slot` names its registration, and is 0 if it has none.
// It is sent to peers byte for byte.
struct WindowKey {
    // In `served`: the window is the receive buffer of one message, which could not be pinned.
    static constexpr unsigned kForMessage = 1;
    // In `served`, from this bit on: for registered GPU memory, the owner's devices that are nearest to it.
    static constexpr unsigned kNearestShift = 6;
    static_assert(kNearestShift + kMaxDevices <= 16);

    Le32 slot;
    Le16 generation;  // 0 if the memory is no window
    // Holds kRemoteRead, kRemoteWrite and kRemoteAtomic for the accesses that the devices cannot make to this
    // memory. The owner serves those by copying, and where it serves the writes it also serves the atomics.
    Le16 served;

    [[nodiscard]] bool exists() const { return generation != 0; }
    [[nodiscard]] bool serves(unsigned access) const { return (served & access) != 0; }
    [[nodiscard]] bool is_the_programs() const { return exists() && (served & kForMessage) == 0; }
    [[nodiscard]] DeviceSet nearest_to_gpu() const { return served >> kNearestShift; }
    [[nodiscard]] bool is_on_gpu() const { return nearest_to_gpu() != 0; }
    // The owner serves all atomics on GPU memory, since not every path from an adapter to a GPU carries them.
    void set_nearest_to_gpu(DeviceSet devices) {
        served = static_cast<std::uint16_t>(kRemoteAtomic | devices << kNearestShift);
    }
};

// The keys of one range, on the devices that its transfers are expected to take.
struct Keys {
    // `remote` and `window` come first, because Open MPI copies a handle's leading bytes to the peer.
    RemoteKeys remote{};
    WindowKey window{};
    LocalKeys local{};

    // Whether they are those of a pinned block, which gets a key on each device as that comes into use.
    [[nodiscard]] bool is_block() const { return window.slot == 0 && !window.exists(); }
};

template <class Key>
DeviceSet devices_with_keys(const std::array<Key, kMaxDevices>& keys) {
    DeviceSet devices = 0;
    for (std::size_t index = 0; index < kMaxDevices; ++index)
        devices |= keys[index] != kNoKey ? only_device(index) : 0;
    return devices;
}

// How many bytes of Keys a peer gets. osc/rdma puts its locks directly behind such handles, so the size must
// keep them aligned.
constexpr std::size_t kPublishedKeyBytes = offsetof(Keys, local);
static_assert(kPublishedKeyBytes % sizeof(std::uint64_t) == 0);

// What a pinned block is for.
enum class Claim : std::uint8_t {
    kEssential,  // needed to start or to connect, so it may use the reserved part of the budget
    kOptional,   // the transport can do without it
};

}  // namespace btl_rdma
