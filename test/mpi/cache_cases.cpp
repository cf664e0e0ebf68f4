// The registration cache: a buffer is registered once, and never outlives its pages.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cstdlib>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kSize = 2 * kRendezvousSize;
constexpr int kRounds = 4;

// Without RDMA reads, pml/rdma copies.
bool pins_nothing() { return job.by_write && job.own_pml; }

// Both ends use the buffer under test, as source in two rounds and as sink in two.
void transfer(void* buffer, int round) {
    auto* data = static_cast<std::byte*>(buffer);
    if (job.leads() == (round % 4 < 2)) {
        fill(data, kSize, round);
        send(data, kSize, job.partner());
    } else {
        receive(data, kSize, job.partner());
        verify(data, kSize, round);
    }
}

// `replace` puts new pages at the buffer's address. A stale registration would move the old ones.
template <typename Replace>
void transfer_across(void* buffer, Replace replace) {
    const RdmaMeter meter;
    for (int round = 0; round < kRounds; ++round) {
        if (round > 0) replace();
        const Counter misses("cache_misses");
        transfer(buffer, round);
        if (round > 0) pins_nothing() ? misses.expect_exactly(0) : misses.expect_at_least(1);
    }
    meter.expect(kRounds / 2 * kSize, kRounds / 2 * kSize);
}

std::byte* map(void* address, std::size_t size, int flags = 0) {
    void* pages = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    require(pages != MAP_FAILED, "mmap");
    return static_cast<std::byte*>(pages);
}

void unmap_and_map(std::byte* address, std::size_t size) {
    require(munmap(address, size) == 0, "munmap");
    map(address, size, MAP_FIXED_NOREPLACE);
}

void with_mapping(void (*replace)(std::byte*)) {
    std::byte* buffer = map(nullptr, kSize);
    transfer_across(buffer, [&] { replace(buffer); });
    munmap(buffer, kSize);
}

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

const Case reuse("cache/reuse_hits", [] {
    std::byte* buffer = map(nullptr, kSize);
    for (int round = 0; round < kRounds; ++round) transfer(buffer, round);
    const Counter hits("cache_hits"), misses("cache_misses");
    for (int round = kRounds; round < 2 * kRounds; ++round) transfer(buffer, round);
    pins_nothing() ? hits.expect_exactly(0) : hits.expect_at_least(kRounds);
    misses.expect_exactly(0);
    check(job.control || read_counter("peak_pinned_bytes") >= kSize,
          "peak pinned memory is below one buffer");
    munmap(buffer, kSize);
});

const Case unmapped("cache/munmap",
                    [] { with_mapping([](std::byte* buffer) { unmap_and_map(buffer, kSize); }); });

const Case one_page_unmapped("cache/munmap_of_one_page", [] {
    with_mapping([](std::byte* buffer) { unmap_and_map(buffer + kSize / 2, page_size()); });
});

const Case mapped_over("cache/mmap_fixed",
                       [] { with_mapping([](std::byte* buffer) { map(buffer, kSize, MAP_FIXED); }); });

const Case discarded("cache/madvise", [] {
    with_mapping([](std::byte* buffer) { require(madvise(buffer, kSize, MADV_DONTNEED) == 0, "madvise"); });
});

const Case detached("cache/shmdt", [] {
    const auto attach = [](void* address) {
        const int segment = shmget(IPC_PRIVATE, kSize, 0600);
        require(segment >= 0, "shmget");
        void* pages = shmat(segment, address, 0);
        shmctl(segment, IPC_RMID, nullptr);
        require(reinterpret_cast<std::intptr_t>(pages) != -1, "shmat");
        return pages;
    };
    void* buffer = attach(nullptr);
    transfer_across(buffer, [&] {
        require(shmdt(buffer) == 0, "shmdt");
        attach(buffer);
    });
    shmdt(buffer);
});

// Leaves malloc enough free memory that it will not move the break while a case holds the top of the heap.
void give_malloc_room() {
    mallopt(M_TRIM_THRESHOLD, static_cast<int>(256 * kMiB));
    std::vector<void*> blocks(512);
    for (void*& block : blocks) block = std::malloc(32 * kKiB);
    for (void* block : blocks) std::free(block);
}

const Case shrunk("cache/brk", [] {
    give_malloc_room();
    auto* start = static_cast<std::byte*>(sbrk(0));
    std::byte* buffer = start + (page_size() - reinterpret_cast<std::uintptr_t>(start) % page_size());
    require(brk(buffer + kSize) == 0, "brk");
    transfer_across(buffer, [&] {
        require(sbrk(0) == buffer + kSize, "keeping the top of the heap");
        require(brk(buffer) == 0 && brk(buffer + kSize) == 0, "brk");
    });
    if (sbrk(0) == buffer + kSize) require(brk(start) == 0, "brk");
});

// The C library unmaps large blocks through calls of its own.
const Case freed("cache/free", [] {
    mallopt(M_MMAP_THRESHOLD, static_cast<int>(kRendezvousSize));
    mallopt(M_TRIM_THRESHOLD, static_cast<int>(kRendezvousSize));
    for (int round = 0; round < 2 * kRounds; ++round) {
        std::vector<std::byte> buffer(kSize);
        transfer(buffer.data(), round);
        malloc_trim(0);
    }
});

}  // namespace
}  // namespace btl_rdma::test
