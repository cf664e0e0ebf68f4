#include "test/accelerator/gpus.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace btl_rdma::test {
namespace {

constexpr std::size_t kArenaBytes = std::size_t{4} << 30;
constexpr std::size_t kGranuleBytes = 64 << 10;

std::byte* map(std::size_t size, int protection, int flags, int file) {
    void* const address = mmap(nullptr, size, protection, flags, file, 0);
    if (address == MAP_FAILED) complain("out of address space");
    return static_cast<std::byte*>(address);
}

}  // namespace

bool has_quirk(std::string_view name) {
    static const std::string_view quirks = getenv("BTL_RDMA_GPU_QUIRKS") ? getenv("BTL_RDMA_GPU_QUIRKS") : "";
    return quirks.find(name) != std::string_view::npos;
}

void complain(const char* what) {
    std::fprintf(stderr, "stand-in GPU: %s\n", what);
    std::abort();
}

bool Allocation::can_be_pinned(std::uintptr_t address, std::size_t size) const {
    if (kind != StandInGpus::Kind::kDevice) complain("memory that can move was to be registered");
    if (!syncs_memory_operations) complain("memory was to be registered without SYNC_MEMOPS");
    return address + size <= end_of_pages;
}

int Allocation::export_from(std::uintptr_t page) const {
    if (has_quirk("no-dma-buf")) return -1;
    const int exported = open(("/proc/self/fd/" + std::to_string(file)).c_str(), O_RDWR | O_CLOEXEC);
    lseek(exported, static_cast<off_t>(page - first_page), SEEK_SET);
    return exported;
}

StandInGpus::Memory Gpus::allocate(int gpu, std::size_t size, Kind kind) {
    const std::lock_guard lock(mutex_);
    if (arena_ == 0) {
        arena_ = reinterpret_cast<std::uintptr_t>(
            map(kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
    }
    // CUDA aligns a small allocation to 512 bytes only.
    const std::size_t skew = size < (1 << 20) && !has_quirk("aligned") ? 512 : 0;
    const std::size_t bytes =
        (skew + std::max<std::size_t>(size, 1) + kGranuleBytes - 1) / kGranuleBytes * kGranuleBytes;
    std::uintptr_t first = arena_;
    for (const auto& [end, each] : allocations_) {
        if (each.first_page - first >= bytes) break;
        first = end;
    }
    const int file = memfd_create("stand-in-gpu", MFD_CLOEXEC);
    if (first + bytes > arena_ + kArenaBytes || ftruncate(file, static_cast<off_t>(bytes)) != 0)
        complain("out of memory");
    const std::uint64_t identity = has_quirk("no-identity")    ? 0
                                   : has_quirk("one-identity") ? 1
                                                               : ++last_identity_;
    std::byte* const pages = map(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    allocations_[first + bytes] = {
        gpu, kind, identity, first, first + bytes, first + skew, first + skew + size, file, pages};
    return {reinterpret_cast<std::byte*>(first + skew), pages + skew};
}

void Gpus::free(const void* address) {
    const std::lock_guard lock(mutex_);
    const Allocation& freed = *find(reinterpret_cast<std::uintptr_t>(address));
    munmap(freed.pages, freed.end_of_pages - freed.first_page);
    close(freed.file);
    allocations_.erase(+freed.end_of_pages);
}

void Gpus::watch(const void* address, std::span<std::byte> seen) {
    const std::lock_guard lock(mutex_);
    find(reinterpret_cast<std::uintptr_t>(address))->seen = seen;
}

int Gpus::pin_for_peer(std::uintptr_t address, std::size_t size, std::uint64_t& offset) {
    const Allocation* allocation = find(address);
    if (allocation == nullptr || !allocation->can_be_pinned(address, size)) return -1;
    offset = address - allocation->first_page;
    return allocation->file;
}

Allocation* Gpus::find(std::uintptr_t address) {
    const std::lock_guard lock(mutex_);
    const auto found = allocations_.upper_bound(address);
    return found != allocations_.end() && found->second.first_page <= address ? &found->second : nullptr;
}

bool Gpus::copy(std::uintptr_t to, std::uintptr_t from, std::size_t size) {
    const auto reach = [&](std::uintptr_t address) {
        const Allocation* allocation = find(address);
        if (allocation == nullptr) return reinterpret_cast<std::byte*>(address);
        if (address < allocation->begin || address + size > allocation->end)
            complain("a copy leaves its allocation");
        return allocation->view_of(address);
    };
    if (fails_copies) return false;
    std::memmove(reach(to), reach(from), size);
    copied_bytes += size;
    if (is_locked(to) || is_locked(from)) copied_with_locked_pages += size;
    return true;
}

void Gpus::flush(int gpu) {
    const std::lock_guard lock(mutex_);
    ++flushes;
    for (const auto& [end, each] : allocations_) {
        if (each.gpu == gpu) std::copy_n(each.view_of(each.begin), each.seen.size(), each.seen.data());
    }
}

bool Gpus::lock_pages(std::uintptr_t address, std::size_t size) {
    const std::lock_guard lock(mutex_);
    return locked_.emplace(address, address + size).second;
}

bool Gpus::unlock_pages(std::uintptr_t address) {
    const std::lock_guard lock(mutex_);
    if (msync(reinterpret_cast<void*>(address - address % getpagesize()), 1, MS_ASYNC) != 0)
        complain("locked pages were unmapped");
    return locked_.erase(address) != 0;
}

bool Gpus::is_locked(std::uintptr_t address) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(
        locked_, [&](const auto& each) { return each.first <= address && address < each.second; });
}

Gpus& gpus() {
    static Gpus* const all = new Gpus;  // threads may outlast `exit`
    return *all;
}

extern "C" [[gnu::visibility("default")]] StandInGpus* btl_rdma_stand_in_gpus() { return &gpus(); }

}  // namespace btl_rdma::test
