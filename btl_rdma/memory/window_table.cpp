#include "btl_rdma/memory/window_table.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace btl_rdma {
namespace {

void* pointer_to(std::uint64_t address) { return reinterpret_cast<void*>(address); }

}  // namespace

const char* describe(Refusal refusal) {
    switch (refusal) {
        case Refusal::kOutsideWindow:
            return "it refused an access outside its windows, or to one that has been freed. Check the "
                   "program's displacements and synchronisation";
        case Refusal::kReadOnly:
            return "it refused to change a window whose memory cannot be written. Use only gets on read-only "
                   "memory; for a mapped file, check its length and the free space";
        case Refusal::kMisaligned:
            return "it refused an atomic operation on a word that is not aligned to 8 bytes";
        case Refusal::kAcceleratorFailed:
            return "it could not copy to or from GPU memory. Look for the GPU runtime's own "
                   "error";
        case Refusal::kNone:
            break;
    }
    return "it refused an access to a window";
}

// The kernel adds 0 to a word of each page, atomically, and answers with EFAULT where a store would crash.
bool is_writable(AddressRange range) noexcept {
    std::uint32_t unwatched = 0;
    for (std::uintptr_t page = range.whole_pages().begin; page < range.end; page += page_size()) {
        const long result = syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, nullptr, page,
                                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0));
        if (result < 0 && errno == EFAULT) return false;
    }
    return true;
}

WindowTable::Window* WindowTable::take_entry() noexcept {
    if (closed_ != nullptr) return std::exchange(closed_, closed_->next_closed);
    const std::uint32_t slot = slots_.load(std::memory_order_relaxed);
    const std::size_t chunk = slot / std::tuple_size_v<Chunk>;
    if (chunk == kChunks) return nullptr;
    if (!chunks_[chunk]) chunks_[chunk].reset(new (std::nothrow) Chunk);
    if (!chunks_[chunk]) return nullptr;
    Window& window = (*chunks_[chunk])[slot % std::tuple_size_v<Chunk>];
    window.window.slot = slot;
    slots_.store(slot + 1, std::memory_order_release);
    return &window;
}

const Keys* WindowTable::open(AddressRange range, const Keys* registration, unsigned served) noexcept {
    const bool is_on_gpu = registration != nullptr
                               ? registration->window.is_on_gpu()
                               : accelerator_ != nullptr && accelerator_->locate(range.address());
    const std::lock_guard lock(mutex_);
    Window* window = take_entry();
    if (window == nullptr) return nullptr;
    const auto generation = static_cast<std::uint16_t>(window->last_generation % UINT16_MAX + 1);
    const WindowKey key{window->window.slot, generation, static_cast<std::uint16_t>(served)};
    static_cast<Keys&>(*window) = registration != nullptr ? *registration : Keys{};
    window->window = key;
    window->last_generation = generation;
    window->is_on_gpu = is_on_gpu;
    // The window covers whole pages, as a device's registration would. osc/rdma rounds small operands to
    // whole words, also at a window's ends.
    window->range = range.whole_pages();
    window->registration = registration;
    window->open_generation.store(generation, std::memory_order_release);
    return window;
}

const Keys* WindowTable::close(const Keys* keys) noexcept {
    Window& window = *const_cast<Window*>(static_cast<const Window*>(keys));
    const std::lock_guard lock(mutex_);
    window.open_generation.store(0, std::memory_order_release);
    window.next_closed = std::exchange(closed_, &window);
    return window.registration;
}

const WindowTable::Window* WindowTable::find(const WindowKey& key, AddressRange range) const noexcept {
    if (!key.exists() || key.slot >= slots_.load(std::memory_order_acquire)) return nullptr;
    const Window& window =
        (*chunks_[key.slot / std::tuple_size_v<Chunk>])[key.slot % std::tuple_size_v<Chunk>];
    const bool is_open = window.open_generation.load(std::memory_order_acquire) == key.generation;
    return is_open && window.range.contains(range) ? &window : nullptr;
}

Refusal WindowTable::check_write(const Window* window, AddressRange range) noexcept {
    if (window == nullptr) return Refusal::kOutsideWindow;
    const WindowKey& key = window->window;
    const bool is_known_writable = window->is_on_gpu || !key.is_the_programs() || !key.serves(kRemoteWrite);
    return is_known_writable || is_writable(range) ? Refusal::kNone : Refusal::kReadOnly;
}

Refusal WindowTable::copy(bool is_on_gpu, void* to, const void* from, std::size_t size) const noexcept {
    if (is_on_gpu) return accelerator_->copy(to, from, size) ? Refusal::kNone : Refusal::kAcceleratorFailed;
    std::memmove(to, from, size);
    return Refusal::kNone;
}

Refusal WindowTable::copy_registered(const WindowKey& key, AddressRange range, Access access, void* to,
                                     const void* from) const noexcept {
    if (!covers_ || !covers_(key, range, access)) return Refusal::kOutsideWindow;
    return copy(key.is_on_gpu(), to, from, range.size());
}

Refusal WindowTable::read(const WindowKey& key, std::uint64_t address, std::span<std::byte> to) noexcept {
    const AddressRange range = AddressRange::of(pointer_to(address), to.size());
    if (!key.exists()) return copy_registered(key, range, kRemoteRead, to.data(), range.address());
    const Window* window = find(key, range);
    return window == nullptr ? Refusal::kOutsideWindow
                             : copy(window->is_on_gpu, to.data(), pointer_to(address), to.size());
}

Refusal WindowTable::write(const WindowKey& key, std::uint64_t address,
                           std::span<const std::byte> from) noexcept {
    const AddressRange range = AddressRange::of(pointer_to(address), from.size());
    if (!key.exists()) return copy_registered(key, range, kRemoteWrite, range.address(), from.data());
    const Window* window = find(key, range);
    const Refusal refusal = check_write(window, range);
    return refusal != Refusal::kNone ? refusal
                                     : copy(window->is_on_gpu, range.address(), from.data(), from.size());
}

// `apply` takes an atomic reference to the word, and returns its old value.
template <class Update>
WindowTable::AtomicResult WindowTable::update(const WindowKey& key, std::uint64_t address,
                                              const Update& apply) noexcept {
    std::uint64_t word = 0;
    if (address % sizeof word != 0) return {Refusal::kMisaligned};
    const AddressRange range = AddressRange::of(pointer_to(address), sizeof word);
    const Window* window = find(key, range);
    if (const Refusal refusal = check_write(window, range); refusal != Refusal::kNone) return {refusal};
    if (!window->is_on_gpu)
        return {Refusal::kNone, apply(std::atomic_ref(*static_cast<std::uint64_t*>(range.address())))};

    const std::lock_guard lock(accelerator_atomics_);
    if (const Refusal refusal = copy(true, &word, range.address(), sizeof word); refusal != Refusal::kNone)
        return {refusal};
    const std::uint64_t old_value = apply(std::atomic_ref(word));
    // osc/rdma widens a short operand to this word, whose other bytes an adapter may be writing meanwhile.
    const auto after = std::bit_cast<std::array<std::byte, sizeof word>>(word);
    const auto before = std::bit_cast<std::array<std::byte, sizeof word>>(old_value);
    const auto first = std::ranges::mismatch(after, before).in1;
    const auto end = std::mismatch(after.rbegin(), after.rend(), before.rbegin()).first.base();
    if (first >= end) return {Refusal::kNone, old_value};
    return {copy(true, pointer_to(address + (first - after.begin())), &*first, end - first), old_value};
}

WindowTable::AtomicResult WindowTable::fetch_add(const WindowKey& key, std::uint64_t address,
                                                 std::uint64_t operand) noexcept {
    return update(key, address,
                  [operand](std::atomic_ref<std::uint64_t> word) { return word.fetch_add(operand); });
}

WindowTable::AtomicResult WindowTable::compare_swap(const WindowKey& key, std::uint64_t address,
                                                    std::uint64_t expected, std::uint64_t value) noexcept {
    return update(key, address, [expected, value](std::atomic_ref<std::uint64_t> word) {
        std::uint64_t found = expected;
        word.compare_exchange_strong(found, value);
        return found;
    });
}

}  // namespace btl_rdma
