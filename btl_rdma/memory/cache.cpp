#include "btl_rdma/memory/cache.hpp"

#include <sched.h>

#include <algorithm>
#include <functional>

namespace btl_rdma {
namespace {

// Users' buffers leave one part in so many of the budget free, so that the transport can still pin blocks to
// copy their messages through.
constexpr std::size_t kBlockShare = 16;

unsigned with_implied(unsigned access, bool sink_needs_remote_write) {
    if ((access & (kReadSink | kRemoteWrite | kRemoteAtomic)) != 0) access |= kLocalWrite;
    if ((access & (sink_needs_remote_write ? kRemoteWrite : kLocalWrite)) != 0) access |= kReadSink;
    return access;
}

}  // namespace

RegistrationCache::RegistrationCache(std::vector<const Device*> devices, const MemorySettings& settings,
                                     std::size_t budget)
    : threaded_(settings.threaded),
      keeps_entries_(settings.cache),
      should_start_watch_(settings.cache && settings.watch_with_userfaultfd),
      devices_(std::move(devices)),
      budget_(budget),
      spendable_(budget),
      accelerator_(settings.gpu.accelerator) {
    const bool sink_needs_remote_write =
        std::any_of(devices_.begin(), devices_.end(),
                    [](const Device* each) { return each->capabilities.read_sink_needs_remote_write; });
    for (unsigned access = 0; access < kAccessSets; ++access)
        rights_for_[access] = with_implied(access, sink_needs_remote_write) ^ kInOrder;
    empty_.state = kCached;
}

bool RegistrationCache::is_kernel_unmapping() const noexcept {
    const KernelWatch* watch = started_watch_.load(std::memory_order_acquire);
    return watch != nullptr && watch->is_unmapping();
}

// Whether the unmap log has heard of every unmapping that has begun. Threads that unmap without pause could
// keep that false for ever, so this waits only a little.
bool RegistrationCache::is_log_complete() const noexcept {
    constexpr int kAttempts = 4;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
        if (!threaded_ || !is_kernel_unmapping()) return true;
        sched_yield();
    }
    return false;
}

// Whether the cache holds only the first part of the range. A large buffer that was registered in parts is
// still looked up whole at each use, and this answers that look-up without the lock.
bool RegistrationCache::is_registered_in_parts(AddressRange range, unsigned access) noexcept {
    const Entry* first = threaded_ ? nullptr : recent(range, access).load(std::memory_order_acquire);
    return first != nullptr && (first->state.load() & kCached) != 0 &&
           first->range.contains({range.begin, range.begin + 1}) && first->range.end < range.end;
}

const Keys* RegistrationCache::hold_slowly(AddressRange range, unsigned access, unsigned rights,
                                           bool may_register) noexcept {
    if (range.size() == 0) {
        empty_.state.fetch_add(1);
        return &empty_;
    }
    if (!may_register && is_registered_in_parts(range, access)) return nullptr;
    // A peer-memory driver would accept GPU memory, but nothing tells this cache when that is freed.
    if (may_register && accelerator_ != nullptr && accelerator_->locate(range.address())) return nullptr;
    const bool may_reuse = is_log_complete();
    const std::lock_guard lock(mutex_);
    forget_unmapped();
    const auto serves = [&](const Entry& each) { return each.serves(range, rights); };
    Entry* entry = may_reuse ? cached_.find({range.begin, range.begin + 1}, serves) : nullptr;
    if (entry != nullptr) {
        entry->state.fetch_add(1);
        count_use(*entry, hits_);
    } else if (may_register && ((may_reuse && (entry = extend(range.whole_pages(), rights)) != nullptr) ||
                                (entry = add_widened(range.whole_pages(), rights)) != nullptr)) {
        count_use(*entry, misses_);
    } else {
        if (may_register && last_error_ == EDQUOT) was_short_ = true;
        return nullptr;
    }
    recent(range, access).store(entry, std::memory_order_release);
    return entry;
}

// Adds devices to an idle registration of the same pages. One that is held is left alone, since its holders
// read its keys without a lock.
RegistrationCache::Entry* RegistrationCache::extend(AddressRange pages, unsigned rights) noexcept {
    Entry* entry = cached_.find({pages.begin, pages.begin + 1}, [&](const Entry& each) {
        return each.range == pages && each.serves(pages, rights % kAccessSets);
    });
    std::uint32_t idle = kCached;
    if (entry == nullptr || !entry->state.compare_exchange_strong(idle, 1)) return nullptr;
    const bool is_extended = register_evicting(entry->regions, rights >> kDeviceShift, pages,
                                               entry->rights % kAccessSets ^ kInOrder, *entry) == 0;
    if (is_extended) entry->rights |= rights;
    entry->state.store(is_extended ? kCached + 1 : kCached, std::memory_order_release);
    return is_extended ? entry : nullptr;
}

// Registers the pages with the wanted rights plus those of any cached entry for the same pages, so that a
// buffer that is both sent and received is pinned once. Only the rights are widened, never the range:
// neighbouring pages may be about to be unmapped.
RegistrationCache::Entry* RegistrationCache::add_widened(AddressRange pages, unsigned rights) noexcept {
    unsigned widened = rights;
    cached_.for_each({pages.begin, pages.begin + 1}, [&](const Entry& each) {
        if (each.range == pages) widened |= each.rights;
    });
    Entry* entry = add(pages, widened);
    // The wider rights may be refused, if the pages have become read-only since the earlier registration.
    return entry != nullptr || widened == rights ? entry : add(pages, rights);
}

RegistrationCache::Entry* RegistrationCache::add(AddressRange pages, unsigned rights) noexcept {
    const std::size_t ceiling = ceiling_for_buffers();
    if (pages.size() > ceiling - std::min(ceiling, block_bytes_)) {
        last_error_ = EDQUOT;
        return nullptr;
    }
    cached_.for_each(pages, [&](Entry& each) {
        if (pages.contains(each.range) && (each.rights & ~rights) == 0) retire(each);
    });
    if (cached_.size() >= kMaxEntries) evict(0, kMaxEntries / 64);

    Entry* entry = nullptr;
    try {
        entry = spare_ != nullptr ? std::exchange(spare_, spare_->next_spare) : &entries_.emplace_back();
        if (entry->window.slot == 0) entry->window.slot = static_cast<std::uint32_t>(entries_.size());
        entry->range = pages;
        entry->rights = rights;
        log_.add_interest(pages);
        by_age_.reserve(std::bit_ceil(entries_.size()));
        const bool is_kept = keeps_entries_ && watch(pages);
        if (is_kept) cached_.insert(entry);
        if (pin(entry->regions, rights >> kDeviceShift, pages, rights % kAccessSets ^ kInOrder, *entry,
                ceiling) == 0) {
            entry->state.store(is_kept ? kCached + 1 : 1, std::memory_order_release);
            return entry;
        }
    } catch (const std::bad_alloc&) {
        if (entry == nullptr) return nullptr;
    }
    cached_.erase(entry);
    recycle(*entry);
    return nullptr;
}

// Asks the kernel to report when the pages are unmapped. Returns false if they must not be cached. Memory
// that the kernel cannot watch is still cached, and relies on Open MPI's memory hooks alone.
bool RegistrationCache::watch(AddressRange pages) {
    if (std::exchange(should_start_watch_, false)) {
        watch_ = KernelWatch::start(log_);
        started_watch_.store(watch_.get(), std::memory_order_release);
    }
    return !watch_ || watch_->watch(pages) != KernelWatch::Outcome::kDeclined;
}

int RegistrationCache::pin(Regions& regions, DeviceSet devices, AddressRange pages, unsigned access,
                           Keys& keys, std::size_t ceiling) noexcept {
    if (pages.size() > ceiling) return last_error_ = EDQUOT;
    const std::size_t room = ceiling - pages.size();
    if (pinned_bytes_ > room && pinned_bytes_ - idle_bytes() <= room) evict(pinned_bytes_ - room, 0);
    if (pinned_bytes_ > room) return last_error_ = EDQUOT;

    if (const int error = register_evicting(regions, devices, pages, access, keys)) return error;
    pinned_bytes_ += pages.size();
    peak_pinned_bytes_ = std::max<std::size_t>(peak_pinned_bytes_, pinned_bytes_);
    return 0;
}

// Registration can fail within the budget, since other libraries pin memory too and a device's tables can
// fill. Each such failure evicts twice as many entries as the last.
int RegistrationCache::register_evicting(Regions& regions, DeviceSet devices, AddressRange pages,
                                         unsigned access, Keys& keys) noexcept {
    for (std::size_t entries = 1;; entries *= 2) {
        const int error = regions.pin(devices_, devices, pages, access, keys);
        if (error == 0) return 0;
        if (!is_shortage(error) || !evict(pages.size(), entries)) return last_error_ = error;
    }
}

bool RegistrationCache::covers(std::uint32_t slot, AddressRange range, Access access) noexcept {
    const std::lock_guard lock(mutex_);
    if (slot == 0 || slot > entries_.size()) return false;
    const Entry& entry = entries_[slot - 1];
    return (entry.state.load() & ~kCached) != 0 && entry.serves(range, access);
}

void RegistrationCache::set_spendable(std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    spendable_ = std::min(budget_, bytes);
    if (pinned_bytes_ > spendable_) evict(pinned_bytes_ - spendable_, 0);
}

bool RegistrationCache::evict_idle(std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    return evict(bytes, 1);
}

std::size_t RegistrationCache::idle_bytes() noexcept {
    std::size_t bytes = 0;
    for (const Entry& entry : entries_) bytes += entry.is_idle() ? entry.range.size() : 0;
    return bytes;
}

// Evicts idle entries, least recently used first, until at least `bytes` and `entries` are freed. Returns
// false if none was idle.
bool RegistrationCache::evict(std::size_t bytes, std::size_t entries) noexcept {
    by_age_.clear();
    for (Entry& entry : entries_) {
        if (entry.is_idle()) by_age_.emplace_back(entry.last_use.load(std::memory_order_relaxed), &entry);
    }
    std::make_heap(by_age_.begin(), by_age_.end(), std::greater());
    const std::size_t before = pinned_bytes_;
    for (std::size_t count = 0; !by_age_.empty() && (count < entries || before - pinned_bytes_ < bytes);
         ++count) {
        std::pop_heap(by_age_.begin(), by_age_.end(), std::greater());
        retire(*by_age_.back().second);
        by_age_.pop_back();
    }
    return pinned_bytes_ < before;
}

// Takes the entry out of the cache. It is deregistered when its last holder releases it.
void RegistrationCache::retire(Entry& entry) noexcept {
    cached_.erase(&entry);
    if (entry.state.fetch_and(~kCached) == kCached) discard(entry);
}

void RegistrationCache::lock_and_discard(Entry& entry) noexcept {
    const std::lock_guard lock(mutex_);
    discard(entry);
}

void RegistrationCache::discard(Entry& entry) noexcept {
    entry.regions.unpin();
    pinned_bytes_ -= entry.range.size();
    recycle(entry);
}

void RegistrationCache::recycle(Entry& entry) noexcept {
    log_.remove_interest(entry.range);
    entry.next_spare = std::exchange(spare_, &entry);
}

void RegistrationCache::forget_unmapped() noexcept {
    if (!log_.has_news()) return;
    log_.drain(
        [this](AddressRange range) { cached_.for_each(range, [this](Entry& each) { retire(each); }); });
}

void RegistrationCache::collect() noexcept {
    if (!log_.has_news()) return;
    const std::lock_guard lock(mutex_);
    forget_unmapped();
}

std::size_t RegistrationCache::unclaimed_reserve() const noexcept {
    return std::min(spendable_, reserved_bytes_ - std::min(reserved_bytes_, essential_bytes_));
}

std::size_t RegistrationCache::ceiling_for_buffers() const noexcept {
    return spendable_ - std::min(spendable_, unclaimed_reserve() + spendable_ / kBlockShare);
}

void RegistrationCache::reserve(std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    reserved_bytes_ = essential_bytes_ + bytes;
}

bool RegistrationCache::could_make_room_for(std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    const std::size_t optional_bytes = block_bytes_ - essential_bytes_;
    const std::size_t staying = pinned_bytes_ - idle_bytes() - optional_bytes;
    const std::size_t ceiling = ceiling_for_buffers();
    const bool was_for_room = last_error_ == EDQUOT || is_shortage(last_error_);
    return was_for_room && optional_bytes > 0 && bytes <= ceiling - std::min(ceiling, staying);
}

int RegistrationCache::pin_block(Regions& regions, DeviceSet devices, AddressRange range, unsigned access,
                                 Keys& keys, Claim claim) noexcept {
    const bool is_essential = claim == Claim::kEssential;
    const std::lock_guard lock(mutex_);
    forget_unmapped();
    const int error =
        pin(regions, devices, range, access, keys, spendable_ - (is_essential ? 0 : unclaimed_reserve()));
    if (error != 0) {
        if (is_essential) was_short_ = true;
        return error;
    }
    block_bytes_ += range.size();
    if (is_essential) essential_bytes_ += range.size();
    return 0;
}

int RegistrationCache::extend_block(Regions& regions, DeviceSet devices, AddressRange range, unsigned access,
                                    Keys& keys) noexcept {
    const std::lock_guard lock(mutex_);
    return register_evicting(regions, devices, range, access, keys);
}

void RegistrationCache::unpin_block(Regions& regions, AddressRange range, Claim claim) noexcept {
    const std::lock_guard lock(mutex_);
    regions.unpin();
    pinned_bytes_ -= range.size();
    block_bytes_ -= range.size();
    if (claim == Claim::kEssential) essential_bytes_ -= range.size();
}

std::size_t RegistrationCache::unevictable_bytes() noexcept {
    const std::lock_guard lock(mutex_);
    return pinned_bytes_ - idle_bytes();
}

std::size_t RegistrationCache::budget_for_buffers(std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    bytes += unclaimed_reserve();
    return bytes + bytes / (kBlockShare - 1) + (budget_ - spendable_);
}

MemoryCounters RegistrationCache::counters() const noexcept {
    return {hits_, misses_, pinned_bytes_, peak_pinned_bytes_};
}

}  // namespace btl_rdma
