#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/verbs/little_endian.hpp"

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

// The keys of one range on every device, so that any rail can carry it.
struct Keys {
    RemoteKeys remote{};  // first: Open MPI copies a handle's leading bytes to the peer
    LocalKeys local{};
};

}  // namespace btl_rdma
