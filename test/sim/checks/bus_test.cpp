// What --exact-bus counts, and that its traps leave a program's own signals alone.
#include <sys/mman.h>

#include <csetjmp>
#include <csignal>
#include <thread>

#include "test/sim/checks/direct.hpp"

namespace btl_rdma::sim::checks {
namespace {

// Doorbells, bytes written to the adapter, DMA reads, DMA writes and completions.
using Traffic = std::array<uint64_t, 5>;

Traffic traffic_of(int host) {
    settle();
    return {count(host, "doorbells"), count(host, "mmio_bytes"), count(host, "dma_reads"),
            count(host, "dma_writes"), count(host, "completions")};
}

struct Bus : Apart {
    Bus() {
        a.remake_qp(400);
        connect_both_by_hand(a, b);
    }
    void expect(ibv_wr_opcode opcode, uint32_t length, unsigned flags, const Traffic& here,
                const Traffic& there) {
        EXPECT_EQ(b.receive(), 0);
        Work work(a, b, opcode, length);
        work.wr.send_flags = flags;
        EXPECT_EQ(work.post(), 0);
        EXPECT_EQ(traffic_of(1), here);
        EXPECT_EQ(traffic_of(2), there);
    }
};

TEST_F(Bus, AnInlineWriteByBlueFlameNeedsNoRead) {
    expect(IBV_WR_RDMA_WRITE, 100, IBV_SEND_INLINE, {1, 192, 0, 0, 0}, {0, 0, 0, 1, 0});
}

TEST_F(Bus, AWqeTooLongForBlueFlameIsFetched) {
    expect(IBV_WR_RDMA_WRITE, 400, IBV_SEND_INLINE, {1, 8, 1, 0, 0}, {0, 0, 0, 1, 0});
}

TEST_F(Bus, ASendByPointerIsReadAndUsesAReceive) {
    expect(IBV_WR_SEND, 1000, IBV_SEND_SIGNALED, {1, 64, 1, 1, 1}, {0, 0, 1, 2, 1});
}

TEST_F(Bus, AShortSendSharesTheWriteOfItsCqe) {
    expect(IBV_WR_SEND, 32, IBV_SEND_INLINE, {1, 64, 0, 0, 0}, {0, 0, 1, 1, 1});
}

TEST_F(Bus, ARead) { expect(IBV_WR_RDMA_READ, 1000, IBV_SEND_SIGNALED, {1, 64, 0, 2, 1}, {0, 0, 1, 0, 0}); }

TEST_F(Bus, AnAtomic) {
    expect(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_SEND_SIGNALED, {1, 64, 0, 2, 1}, {0, 0, 1, 1, 0});
}

TEST_F(Bus, AChainHasOneDoorbellAndEachWqeIsFetched) {
    Work first(a, b, IBV_WR_RDMA_WRITE);
    Work second(a, b, IBV_WR_RDMA_WRITE);
    first.wr.next = &second.wr;
    EXPECT_EQ(first.post(), 0);
    EXPECT_EQ(traffic_of(1), (Traffic{1, 8, 4, 2, 2}));
}

TEST_F(Bus, ArmingIsADoorbell) {
    EXPECT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
    EXPECT_EQ(traffic_of(1), (Traffic{1, 8, 0, 0, 0}));
}

template <size_t Bytes>
[[gnu::always_inline]] inline void copy_backwards(void* to, const void* from) {
    using Vector [[gnu::vector_size(Bytes)]] = uint64_t;
    for (size_t i = sizeof(WriteWqe) / Bytes; i-- > 0;)
        static_cast<volatile Vector*>(to)[i] = static_cast<const Vector*>(from)[i];
}
void copy_by_sse(void* to, const void* from) { copy_backwards<16>(to, from); }
#ifdef __x86_64__
[[gnu::target("avx")]] void copy_by_avx(void* to, const void* from) { copy_backwards<32>(to, from); }
#endif
void copy_by_library(void* to, const void* from) {
    const volatile size_t bytes = sizeof(WriteWqe);
    memcpy(to, from, bytes);
}

TEST_F(Bus, StoresOfAnyWidthAndOrderMakeOneCopy) {
    std::vector copies = {copy_by_sse, copy_by_library};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) copies.push_back(copy_by_avx);
#endif
    Direct direct(a, b);
    for (const auto copy : copies) {
        const WriteWqe wqe = direct.next_wqe();
        direct.place(wqe);
        direct.announce();
        copy(static_cast<char*>(direct.qp.bf.reg) + direct.placed % 2 * direct.qp.bf.size, &wqe);
        const uint64_t posts = direct.placed;
        EXPECT_EQ(traffic_of(1), (Traffic{posts, 64 * posts, posts, posts, posts}));
    }
}

TEST_F(Bus, AThreadThatBlocksAllSignalsCanPost) {
    std::thread([&] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, nullptr);
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    }).join();
}

TEST_F(Bus, AProgramsHandlerGetsOnlyItsOwnBusErrors) {
    static sigjmp_buf before;
    const sighandler_t previous = signal(SIGBUS, [](int) { siglongjmp(before, 1); });
    const int empty = memfd_create("empty", 0);
    void* beyond = mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, empty, 0);
    if (sigsetjmp(before, 1) == 0) {
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
        *static_cast<volatile char*>(beyond) = 1;
        ADD_FAILURE() << "the handler was not called";
    }
    EXPECT_EQ(count(1, "completions"), 1);
    signal(SIGBUS, previous);
    munmap(beyond, 1);
    close(empty);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
