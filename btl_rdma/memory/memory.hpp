// Pinned memory: the transport's own blocks and the cache of users' buffers, under one budget.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/memory/gpu/settings.hpp"
#include "btl_rdma/memory/registration.hpp"
#include "btl_rdma/memory/window_table.hpp"

namespace btl_rdma {

class GpuMemory;

constexpr unsigned kWindowAccess = kReadSink | kRemoteRead | kRemoteWrite | kRemoteAtomic;

struct MemorySettings {
    bool cache = true;                   // keep registrations that nobody holds
    bool watch_with_userfaultfd = true;  // also notice unmapping by raw system calls
    bool threaded = false;               // several threads acquire at once
    std::optional<std::size_t> limit;    // of pinned bytes; the locked-memory limit may allow fewer
    GpuSettings gpu{};
};

// Memory could not be pinned for want of room, which may pass.
class Shortage : public Error {
  public:
    using Error::Error;
};

struct MemoryCounters {
    std::uint64_t cache_hits = 0;
    std::uint64_t cache_misses = 0;
    std::uint64_t pinned_bytes = 0;
    std::uint64_t peak_pinned_bytes = 0;
    std::uint64_t gpu_staged_bytes = 0;
};

// Zeroed, page-aligned memory near the first device, registered on every device that is in use.
class PinnedBlock {
  public:
    virtual ~PinnedBlock() = default;
    std::byte* data = nullptr;
    std::size_t size = 0;
    Keys keys;
};

// All pinned memory of the process. Any thread may call any member. The fabric must outlive this object, and
// this object must outlive its blocks.
class Memory {
  public:
    Memory(const Fabric& fabric, const MemorySettings& settings);
    ~Memory();

    // Registers all blocks on the device, now and in future. Throws Error.
    void use_device(const Device& device);

    // The bytes of one of a device's queues, which the kernel charges to the locked-memory limit. While the
    // charge lasts they count in the budget, and idle registrations make way for them.
    class QueueCharge {
      public:
        QueueCharge(Memory& memory, const Device& device, std::size_t bytes);
        ~QueueCharge();
        QueueCharge(const QueueCharge&) = delete;
        QueueCharge& operator=(const QueueCharge&) = delete;

      private:
        Memory& memory_;
        std::size_t bytes_;
    };
    // For a queue that was refused all the same. False if unpinning cannot help, or nothing is idle.
    bool evict_for_queues() noexcept;

    // Allocates and registers a block, evicting idle registrations if it must. Returns null if the memory
    // cannot be pinned.
    std::unique_ptr<PinnedBlock> allocate(std::size_t size, unsigned access,
                                          Claim claim = Claim::kOptional) noexcept;
    // Sets aside `bytes` of the budget for future essential blocks. Users' buffers and optional blocks leave
    // that room.
    void reserve(std::size_t bytes) noexcept;
    // Whether a user's buffer or an essential block has been refused for want of room since the last call.
    bool take_shortage() noexcept;
    // The message for when `need` bytes could not be pinned: the limit, the need and how to raise the limit.
    [[nodiscard]] std::string explain_shortage(std::size_t need) const;
    // The most bytes that can be pinned, counting each range once however many devices there are; SIZE_MAX if
    // there is no limit.
    [[nodiscard]] std::size_t budget() const noexcept;

    // Registers a user's buffer on those devices, or finds it registered. A device whose ports were down at
    // the start is left out until it is in use. Null if it cannot be done, as for GPU memory. A hit allocates
    // nothing.
    const Keys* acquire(const void* address, std::size_t size, unsigned access,
                        DeviceSet devices = kAllDevices) noexcept;
    // The message for when `acquire` has failed for this buffer.
    [[nodiscard]] std::string explain_refusal(const void* address, std::size_t size) const;
    // Whether `acquire`, having failed for this buffer, might succeed if the transport freed its optional
    // blocks.
    [[nodiscard]] bool could_make_room_for(const void* address, std::size_t size) const noexcept;
    // As acquire, but never registers, and may overlook a registration that is slow to find.
    const Keys* find(const void* address, std::size_t size, unsigned access,
                     DeviceSet devices = kAllDevices) noexcept;
    // Also for a registration of GPU memory.
    void release(const Keys* keys) noexcept;

    // Gives peers every kind of access to the range. `registration` is from `acquire` with kWindowAccess, or
    // from GpuMemory, or null if that has failed: what the devices then cannot do is served by copying. Null
    // if there is no room for another window.
    const Keys* open_window(const void* address, std::size_t size, const Keys* registration) noexcept;
    void close_window(const Keys* keys) noexcept;
    WindowTable& windows() noexcept;

    // Null if the process can have no GPU memory.
    [[nodiscard]] GpuMemory* gpu() const noexcept;
    [[nodiscard]] std::optional<GpuPlace> locate_on_gpu(const void* address) const noexcept;
    // Copies between buffers, either of which may be a GPU's. Returns false if the GPU's runtime fails.
    [[nodiscard]] bool copy(void* to, const void* from, std::size_t size) const noexcept;

    // Tells the cache that the range is about to lose its pages. It takes no lock and allocates nothing, so
    // it is safe inside `free` and signal handlers.
    void note_unmapped(const void* address, std::size_t size) noexcept;
    // Deregisters cached memory that has been unmapped, as `acquire` and `find` do too, and some GPU memory
    // that has been freed.
    void collect() noexcept;

    [[nodiscard]] MemoryCounters counters() const noexcept;

  private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace btl_rdma
