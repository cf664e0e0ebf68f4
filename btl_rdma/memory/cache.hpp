// The cache of registrations of users' buffers. It also keeps the account of all pinned memory, since room
// for any new registration is made by evicting cached ones.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "btl_rdma/memory/kernel_watch.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/memory/range_index.hpp"
#include "btl_rdma/memory/regions.hpp"
#include "btl_rdma/memory/unmap_log.hpp"

namespace btl_rdma {

// Any thread may use the cache. A buffer that was used lately is found and released without taking the lock.
class RegistrationCache {
  public:
    // The most cached registrations. This bounds the devices' tables and the time that eviction takes.
    static constexpr std::size_t kMaxEntries = 16384;

    RegistrationCache(std::vector<const Device*> devices, const MemorySettings& settings, std::size_t budget);

    // Finds a registration that covers the range on those devices, or makes one if `may_register`, and keeps
    // it from eviction until `release`. Returns null if there is none.
    [[gnu::always_inline]] const Keys* hold(AddressRange range, unsigned access, bool may_register,
                                            DeviceSet devices = kAllDevices) noexcept {
        const unsigned rights = rights_for_[access % kAccessSets] |
                                (devices & usable_.load(std::memory_order_relaxed)) << kDeviceShift;
        if (Entry* entry = hold_recent(range, access, rights)) [[likely]] {
            return entry;
        }
        return hold_slowly(range, access, rights, may_register);
    }
    [[gnu::always_inline]] void release(const Keys* keys) noexcept {
        Entry& entry = *const_cast<Entry*>(static_cast<const Entry*>(keys));
        if (entry.state.fetch_sub(1, std::memory_order_acq_rel) == 1) [[unlikely]] {
            lock_and_discard(entry);
        }
    }

    // Registers a block of the transport's own memory. Returns 0 or an error number; EDQUOT if the budget is
    // spent.
    int pin_block(Regions& regions, DeviceSet devices, AddressRange range, unsigned access, Keys& keys,
                  Claim claim) noexcept;
    // Registers such a block on further devices.
    int extend_block(Regions& regions, DeviceSet devices, AddressRange range, unsigned access,
                     Keys& keys) noexcept;
    void unpin_block(Regions& regions, AddressRange range, Claim claim) noexcept;
    void reserve(std::size_t bytes) noexcept;
    bool take_shortage() noexcept { return was_short_.exchange(false); }
    [[nodiscard]] bool could_make_room_for(std::size_t bytes) noexcept;

    // Buffers are registered only on usable devices. At first, all are.
    void set_usable(DeviceSet devices) noexcept { usable_ = devices; }
    // Whether that registration is held, and gives this access to the range.
    bool covers(std::uint32_t slot, AddressRange range, Access access) noexcept;
    // Spends no more than so much of the budget from now on, and evicts what is idle above it.
    void set_spendable(std::size_t bytes) noexcept;
    // Evicts about so many bytes. False if nothing was idle.
    bool evict_idle(std::size_t bytes) noexcept;

    void note_unmapped(AddressRange range) noexcept { log_.note(range); }
    // Drops the registrations of all memory that has been unmapped.
    void collect() noexcept;

    [[nodiscard]] std::size_t budget() const { return budget_; }
    [[nodiscard]] std::size_t unevictable_bytes() noexcept;
    // The least budget under which a user's buffer may bring what is pinned to so many bytes.
    [[nodiscard]] std::size_t budget_for_buffers(std::size_t bytes) noexcept;
    // The error number of the latest registration that failed.
    [[nodiscard]] int last_error() const { return last_error_; }
    [[nodiscard]] static bool is_shortage(int error) {
        return error == ENOMEM || error == EAGAIN || error == ENOSPC;
    }
    [[nodiscard]] MemoryCounters counters() const noexcept;

  private:
    // Set in `state` while an entry can be found. The other bits count its holders.
    static constexpr std::uint32_t kCached = 1U << 31;
    // An entry's `rights` are its Access bits with the kRelaxedOrder bit inverted, so that this bit means
    // "writes land in order". A registration with ordered writes can serve a request that allows relaxed
    // order, but not the reverse. With the bit inverted, one subset test covers that rule and all other
    // rights. From kDeviceShift on they hold the set of devices, which the same test covers.
    static constexpr unsigned kDeviceShift = 8;
    static constexpr unsigned kInOrder = kRelaxedOrder;
    static constexpr unsigned kAccessSets = 2 * kRelaxedOrder;
    static constexpr unsigned kRecentBits = 10;

    // One registration. Entries are reused but never freed, so a thread without the lock may safely examine
    // one through a stale pointer.
    struct Entry : Keys {
        std::atomic<std::uint32_t> state{0};
        unsigned rights = 0;
        AddressRange range;
        std::atomic<std::uint64_t> last_use{0};
        Regions regions;
        Entry* next_spare = nullptr;

        [[nodiscard]] bool serves(AddressRange wanted, unsigned needed) const {
            return range.contains(wanted) && (needed & ~rights) == 0;
        }
        [[nodiscard]] bool is_idle() const { return state.load(std::memory_order_relaxed) == kCached; }
    };

    // The place in a direct-mapped table that holds the entry last used for this start page and access.
    [[gnu::always_inline]] std::atomic<Entry*>& recent(AddressRange range, unsigned access) {
        constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
        return recent_[((range.begin >> 12 << 6) + access) * kScatter >> (64 - kRecentBits)];
    }

    // The look-up without the lock. It gives up while any unmapping has not yet been applied to the cache.
    [[gnu::always_inline]] Entry* hold_recent(AddressRange range, unsigned access, unsigned rights) noexcept {
        if ((threaded_ && is_kernel_unmapping()) || log_.has_news()) return nullptr;
        Entry* entry = recent(range, access).load(std::memory_order_acquire);
        if (entry == nullptr) return nullptr;
        std::uint32_t state = entry->state.load(std::memory_order_relaxed);
        if ((state & kCached) == 0 || !entry->state.compare_exchange_strong(state, state + 1)) return nullptr;
        if (!entry->serves(range, rights)) [[unlikely]] {
            release(entry);
            return nullptr;
        }
        count_use(*entry, hits_);
        return entry;
    }

    [[gnu::always_inline]] void count_use(Entry& entry, std::atomic<std::uint64_t>& counter) noexcept {
        constexpr auto kRelaxed = std::memory_order_relaxed;
        if (threaded_) {
            counter.fetch_add(1, kRelaxed);
        } else {
            counter.store(counter.load(kRelaxed) + 1, kRelaxed);
        }
        entry.last_use.store(hits_.load(kRelaxed) + misses_.load(kRelaxed), kRelaxed);
    }

    [[nodiscard]] bool is_kernel_unmapping() const noexcept;
    [[nodiscard]] bool is_log_complete() const noexcept;
    [[nodiscard]] bool is_registered_in_parts(AddressRange range, unsigned access) noexcept;
    const Keys* hold_slowly(AddressRange range, unsigned access, unsigned rights, bool may_register) noexcept;
    void lock_and_discard(Entry& entry) noexcept;

    // The functions below must be called with `mutex_` held.
    [[nodiscard]] std::size_t unclaimed_reserve() const noexcept;
    [[nodiscard]] std::size_t ceiling_for_buffers() const noexcept;
    void forget_unmapped() noexcept;
    Entry* extend(AddressRange pages, unsigned rights) noexcept;
    Entry* add_widened(AddressRange pages, unsigned rights) noexcept;
    Entry* add(AddressRange pages, unsigned rights) noexcept;
    bool watch(AddressRange pages);
    int pin(Regions& regions, DeviceSet devices, AddressRange pages, unsigned access, Keys& keys,
            std::size_t ceiling) noexcept;
    int register_evicting(Regions& regions, DeviceSet devices, AddressRange pages, unsigned access,
                          Keys& keys) noexcept;
    std::size_t idle_bytes() noexcept;
    bool evict(std::size_t bytes, std::size_t entries) noexcept;
    void retire(Entry& entry) noexcept;
    void discard(Entry& entry) noexcept;
    void recycle(Entry& entry) noexcept;

    const bool threaded_;
    const bool keeps_entries_;
    bool should_start_watch_;
    std::atomic<DeviceSet> usable_{kAllDevices};
    std::atomic<std::uint64_t> hits_{0};
    std::atomic<std::uint64_t> misses_{0};
    std::array<std::uint8_t, kAccessSets> rights_for_{};
    UnmapLog log_;
    std::array<std::atomic<Entry*>, 1U << kRecentBits> recent_{};

    const std::vector<const Device*> devices_;
    const std::size_t budget_;
    std::size_t spendable_;  // what the devices' queues leave of it
    const Accelerator* const accelerator_;
    std::mutex mutex_;
    std::atomic<std::size_t> pinned_bytes_{0};
    std::atomic<std::size_t> peak_pinned_bytes_{0};
    std::atomic<int> last_error_{ENOMEM};
    std::atomic<bool> was_short_{false};
    std::size_t block_bytes_ = 0;
    std::size_t essential_bytes_ = 0;  // the part of `block_bytes_` with Claim::kEssential
    std::size_t reserved_bytes_ = 0;   // for essential blocks, pinned or not
    std::deque<Entry> entries_;
    Entry* spare_ = nullptr;
    Entry empty_;  // stands for every range of no bytes
    RangeIndex<Entry> cached_;
    std::vector<std::pair<std::uint64_t, Entry*>> by_age_;  // eviction's scratch space
    std::unique_ptr<KernelWatch> watch_;
    std::atomic<const KernelWatch*> started_watch_{nullptr};  // `watch_`, for threads without the lock
};

}  // namespace btl_rdma
