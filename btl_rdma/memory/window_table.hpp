// The open windows of this process, and what its processor does to them on behalf of peers.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "btl_rdma/memory/gpu/accelerator.hpp"
#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

// Why an access to a window was not made. The values cross hosts.
enum class Refusal : std::uint8_t {
    kNone = 0,
    kOutsideWindow = 1,
    kReadOnly = 2,
    kMisaligned = 3,
    kAcceleratorFailed = 4,
};

// A sentence for the origin's error message, with the remedy. It calls the target "it".
const char* describe(Refusal refusal);

// Whether every page of the range can be written now. Changes no byte.
bool is_writable(AddressRange range) noexcept;

// Any thread may use the table. Opening and closing a window take a lock; accesses take none, except atomics
// on GPU memory.
class WindowTable {
  public:
    struct AtomicResult {
        Refusal refusal = Refusal::kNone;
        std::uint64_t old_value = 0;
    };

    // Whether the registration that the key names gives the access. After a fault, a message's buffer may
    // have no key on the rail that is left, and is then read or written like a window.
    using Covers = std::function<bool(const WindowKey& key, AddressRange range, Access access)>;

    explicit WindowTable(const Accelerator* accelerator, Covers covers = nullptr)
        : accelerator_(accelerator), covers_(std::move(covers)) {}

    // Opens a window. `registration` is null if nothing is pinned, and `served` is as in WindowKey. Returns
    // null if the table is full.
    const Keys* open(AddressRange range, const Keys* registration, unsigned served) noexcept;
    // Closes a window, and returns the registration that it was opened with.
    const Keys* close(const Keys* keys) noexcept;

    Refusal read(const WindowKey& key, std::uint64_t address, std::span<std::byte> to) noexcept;
    Refusal write(const WindowKey& key, std::uint64_t address, std::span<const std::byte> from) noexcept;
    AtomicResult fetch_add(const WindowKey& key, std::uint64_t address, std::uint64_t operand) noexcept;
    AtomicResult compare_swap(const WindowKey& key, std::uint64_t address, std::uint64_t expected,
                              std::uint64_t value) noexcept;

    // Copies between buffers, of which the caller knows whether either is GPU memory.
    Refusal copy(bool is_on_gpu, void* to, const void* from, std::size_t size) const noexcept;

  private:
    struct Window : Keys {
        std::atomic<std::uint16_t> open_generation{0};  // 0 while closed; publishes the other members
        std::uint16_t last_generation = 0;
        bool is_on_gpu = false;
        AddressRange range;
        const Keys* registration = nullptr;
        Window* next_closed = nullptr;
    };
    // Windows never move, so that a look-up needs no lock.
    using Chunk = std::array<Window, 256>;
    static constexpr std::size_t kChunks = 1024;

    Window* take_entry() noexcept;
    [[nodiscard]] const Window* find(const WindowKey& key, AddressRange range) const noexcept;
    static Refusal check_write(const Window* window, AddressRange range) noexcept;
    Refusal copy_registered(const WindowKey& key, AddressRange range, Access access, void* to,
                            const void* from) const noexcept;
    template <class Update>
    AtomicResult update(const WindowKey& key, std::uint64_t address, const Update& apply) noexcept;

    const Accelerator* accelerator_;
    Covers covers_;
    std::mutex mutex_;
    std::mutex accelerator_atomics_;
    // The number of entries in use or closed. Storing it publishes their chunks to other threads.
    std::atomic<std::uint32_t> slots_{0};
    Window* closed_ = nullptr;
    std::array<std::unique_ptr<Chunk>, kChunks> chunks_;
};

}  // namespace btl_rdma
