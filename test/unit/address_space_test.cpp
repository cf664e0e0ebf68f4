// The parts of btl_rdma/memory that deal with the kernel: mappings, userfaultfd, pages and limits.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/memory/kernel_watch.hpp"
#include "btl_rdma/memory/lock_limit.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/memory/pages.hpp"
#include "test/mpi/holdings.hpp"
#include "test/unit/mapped_buffer.hpp"

namespace btl_rdma {
namespace {

const std::size_t kPage = page_size();
constexpr int kWritable = MappedBuffer::kWritable;
constexpr int kPrivate = MappedBuffer::kPrivate;

TEST(Mappings, GiveWholeMappingsAndTheReserveBehind) {
    const MappedBuffer buffer(8);
    const Mappings mappings;
    EXPECT_EQ(mappings.around(AddressRange::of(buffer.page(2), kPage)), buffer.range());
    mprotect(buffer.page(2), kPage, PROT_READ);
    mprotect(buffer.page(6), 2 * kPage, PROT_NONE);
    EXPECT_EQ(mappings.around(AddressRange::of(buffer.page(1), 3 * kPage)), buffer.range());
    for (const std::size_t index : {0, 2, 4, 7}) {
        const AddressRange page = AddressRange::of(buffer.page(index), kPage);
        const Mapping listed = mappings.search_listing(page.begin).value_or(Mapping{});
        EXPECT_TRUE(listed.range.contains(page) && buffer.range().contains(listed.range));
        EXPECT_EQ(listed.is_reserve, index == 7);
        EXPECT_EQ(mappings.query(page.begin).value_or(listed), listed);
    }
    munmap(buffer.page(2), kPage);
    EXPECT_EQ(mappings.around(buffer.range()), std::nullopt);
}

std::string flags_of(AddressRange range) {
    std::ostringstream start;
    start << std::hex << range.begin << '-';
    std::ifstream listing("/proc/self/smaps");
    std::string line;
    while (std::getline(listing, line) && !line.starts_with(start.str())) {
    }
    while (std::getline(listing, line) && !line.starts_with("VmFlags:")) {
    }
    return line;
}

TEST(Pages, AreHugeOnlyWhereThatWastesNothing) {
    const Pages small(kPage + 1, -1);
    EXPECT_EQ(small.range().size(), 2 * kPage);
    EXPECT_EQ(flags_of(small.range()).find(" hg"), std::string::npos);
    const Pages large(huge_page_size() + kPage, -1);
    EXPECT_EQ(large.range().size(), huge_page_size() + kPage);
    EXPECT_NE(flags_of(large.range()).find(" dc"), std::string::npos);
    if (huge_page_size() == 0) return;
    EXPECT_EQ(large.range().begin % huge_page_size(), 0U);
    EXPECT_NE(flags_of(large.range()).find(" hg"), std::string::npos);
}

TEST(Pages, PreferTheNodeAskedFor) {
    const Pages pages(kPage, 0);
    int policy = 0;
    if (syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, pages.range().begin, MPOL_F_ADDR) != 0) {
        GTEST_SKIP() << "this kernel gives no memory policy";
    }
    EXPECT_EQ(policy, MPOL_PREFERRED);
    EXPECT_EQ(Pages(kPage, 900).range().size(), kPage);
}

[[noreturn]] void explain_as_ordinary_user() {
    constexpr uid_t kNobody = 65534;
    const rlimit limit{16 << 10, 64 << 10};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (geteuid() == 0 && setuid(kNobody) != 0)) _exit(2);
    const Fabric fabric;
    Memory memory(fabric, {});
    if (memory.allocate(7 << 16, kLocalWrite) == nullptr)
        std::fputs(memory.explain_shortage(7 << 16).c_str(), stderr);
    _exit(0);
}

TEST(LockLimitDeathTest, ShortageGivesLimitNeedAndRemedy) {
    EXPECT_EXIT(explain_as_ordinary_user(), testing::ExitedWithCode(0),
                "is 64 KiB, and at least 512 KiB is needed.*limits.conf.*LimitMEMLOCK=infinity");
}

// Users' buffers get less than the whole budget, so one can be refused that would just fit it.
TEST(PinLimit, RefusalNamesTheBudgetThatSuffices) {
    const Fabric fabric;
    const MappedBuffer buffer(31);
    const auto refusal_under = [&](std::size_t limit) {
        Memory memory(fabric, {.limit = limit});
        const Keys* keys = memory.acquire(buffer.page(0) + 1, 29 * kPage, kRemoteRead);
        if (keys == nullptr) return memory.explain_refusal(buffer.page(0) + 1, 29 * kPage);
        memory.release(keys);
        return std::string();
    };
    EXPECT_NE(refusal_under(31 * kPage).find("at least " + describe_bytes(32 * kPage)), std::string::npos);
    EXPECT_EQ(refusal_under(32 * kPage), "");
}

// No hooks run here, so all that the cache learns comes from the kernel.
class Watched : public testing::Test {
  protected:
    void SetUp() override {
        UnmapLog log;
        const auto watch = KernelWatch::start(log);
        if (!watch || watch->watch(buffer.range()) != KernelWatch::Outcome::kWatched)
            GTEST_SKIP() << "userfaultfd is not available";
    }
    void use(const void* address, std::size_t size) {
        const Keys* keys = memory->acquire(address, size, kRemoteRead);
        ASSERT_NE(keys, nullptr);
        memory->release(keys);
    }
    bool has(const void* address) {
        const Keys* keys = memory->find(address, 1, kRemoteRead);
        if (keys != nullptr) memory->release(keys);
        return keys != nullptr;
    }
    template <class Change>
    void expect_noticed(const Change& change) {
        for (int round = 0; round < 200; ++round) {
            use(buffer.page(0), kPage);
            use(buffer.page(2), 2 * kPage);
            ASSERT_TRUE(has(buffer.page(2)));
            change(buffer.page(3));
            ASSERT_FALSE(has(buffer.page(2))) << round;
            ASSERT_TRUE(has(buffer.page(0)));
            *buffer.page(3) = std::byte{1};
        }
    }
    static void* map_at(void* address) {
        return mmap(address, kPage, kWritable, kPrivate | (address != nullptr ? MAP_FIXED : 0), -1, 0);
    }

    MappedBuffer buffer{8};
    Fabric fabric;
    std::unique_ptr<Memory> memory =
        std::make_unique<Memory>(fabric, MemorySettings{.threaded = true, .limit = {}});
};

TEST_F(Watched, FixedMappingIsNoticed) { expect_noticed(map_at); }

TEST_F(Watched, DiscardIsNoticed) {
    expect_noticed([](void* page) { madvise(page, kPage, MADV_DONTNEED); });
}

TEST_F(Watched, MoveOntoIsNoticed) {
    expect_noticed(
        [](void* page) { mremap(map_at(nullptr), kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, page); });
}

TEST_F(Watched, MoveAwayIsNoticed) {
    const MappedBuffer elsewhere(1);
    expect_noticed([&](void* page) {
        mremap(page, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, elsewhere.page(0));
    });
}

// The kernel does not report shmdt; the hooks do.
TEST_F(Watched, MappingInThePlaceOfASegmentIsWatchedAnew) {
    const int segment = shmget(IPC_PRIVATE, kPage, 0600);
    ASSERT_EQ(shmat(segment, buffer.page(0), SHM_REMAP), buffer.page(0));
    shmctl(segment, IPC_RMID, nullptr);
    use(buffer.page(0), kPage);
    memory->note_unmapped(buffer.page(0), kPage);
    shmdt(buffer.page(0));
    map_at(buffer.page(0));
    use(buffer.page(0), kPage);
    map_at(buffer.page(0));
    EXPECT_FALSE(has(buffer.page(0)));
}

TEST_F(Watched, KernelStillWritesToUntouchedPages) {
    use(buffer.page(0), buffer.size());
    const UniqueFd zeros(open("/dev/zero", O_RDONLY));
    EXPECT_EQ(read(zeros.get(), buffer.page(0), buffer.size()), static_cast<ssize_t>(buffer.size()));
}

TEST_F(Watched, MappingStaysWholeForMremap) {
    const MappedBuffer larger(16);
    mprotect(buffer.page(4), 4 * kPage, PROT_NONE);
    *buffer.page(1) = std::byte{1};
    use(buffer.page(1), kPage);
    mprotect(buffer.page(4), 4 * kPage, kWritable);
    *buffer.page(5) = std::byte{1};
    EXPECT_EQ(
        mremap(buffer.page(0), buffer.size(), larger.size(), MREMAP_MAYMOVE | MREMAP_FIXED, larger.page(0)),
        larger.page(0));
    EXPECT_FALSE(has(buffer.page(1)));
}

// The addresses are free again before the kernel has told anyone.
TEST_F(Watched, AddressUnmappedByAnotherThreadIsNotTrusted) {
    for (int round = 0; round < 300; ++round) {
        use(buffer.page(1), kPage);
        const std::jthread other([&] { syscall(SYS_munmap, buffer.page(1), kPage); });
        while (syscall(SYS_mmap, buffer.page(1), kPage, kWritable, kPrivate | MAP_FIXED_NOREPLACE, -1, 0L) ==
               -1)
            sched_yield();
        ASSERT_FALSE(has(buffer.page(1))) << round;
    }
}

TEST_F(Watched, ChildDoesNotKeepTheWatchAlive) {
    use(buffer.page(0), kPage);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
        munmap(buffer.page(0), kPage);
        sleep(20);
        _exit(0);
    }
    memory.reset();
    map_at(buffer.page(0));
    EXPECT_EQ(waitpid(child, nullptr, WNOHANG), 0) << "unmapping waited for the child's end";
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

// Buffers of one page each, side by side, which the kernel would merge into one mapping.
class WatchedMany : public Watched {
  protected:
    static constexpr std::size_t kRoom = 40000;
    // The allocator and the listener's stack add a few mappings. AddressSanitizer's allocator adds some for
    // each size of block.
#ifdef __SANITIZE_ADDRESS__
    static constexpr std::size_t kSlack = 128;
#else
    static constexpr std::size_t kSlack = 16;
#endif

    void SetUp() override {
        Watched::SetUp();
        mprotect(room.page(0), room.size(), PROT_READ);
        mappings_at_start_ = test::count_mappings();
    }
    std::byte* map_and_touch(std::size_t index) {
        *static_cast<std::byte*>(map_at(room.page(index))) = std::byte{1};
        return room.page(index);
    }
    void spend_the_first_allowance() {
        for (std::size_t index = 0; index < WatchAllowance::kEdgesAtFirstUse; ++index)
            use(map_and_touch(kRoom - 1 - 2 * index), kPage);
    }
    void clear_the_room() {
        ASSERT_NE(mmap(room.page(0), room.size(), PROT_READ, kPrivate | MAP_FIXED, -1, 0), MAP_FAILED);
    }
    // Before Linux 6.11 the look-ups are rationed, so it may take more than two uses.
    bool comes_to_be_cached(const std::byte* page) {
        for (int count = 0; count < 2000 && !has(page); ++count) use(page, kPage);
        return has(page);
    }
    [[nodiscard]] std::size_t added_mappings() const {
        return static_cast<std::size_t>(std::max(test::count_mappings() - mappings_at_start_, 0L));
    }

    MappedBuffer room{kRoom};

  private:
    long mappings_at_start_ = 0;
};

TEST_F(WatchedMany, BuffersUsedOnceAddFewMappings) {
    for (std::size_t index = 0; index < kRoom; ++index) use(map_and_touch(index), kPage);
    EXPECT_LE(added_mappings(), WatchAllowance::kEdgesAtFirstUse + kSlack);
}

TEST_F(WatchedMany, BuffersUsedAgainAddNoMoreThanTheCap) {
    for (std::size_t index = 0; index < 2 * WatchAllowance::kMostEdges; ++index) {
        use(map_and_touch(index), kPage);
        use(room.page(index), kPage);
    }
    EXPECT_LE(added_mappings(), WatchAllowance::kMostEdges + kSlack);
}

TEST_F(WatchedMany, BufferThatIsNotWatchedIsNotCached) {
    spend_the_first_allowance();
    use(map_and_touch(0), kPage);
    EXPECT_FALSE(has(room.page(0)));
    ASSERT_TRUE(comes_to_be_cached(room.page(0)));
    map_at(room.page(0));
    EXPECT_FALSE(has(room.page(0)));
}

TEST_F(WatchedMany, AllowanceComesBackWhenMappingsGo) {
    constexpr std::size_t kBuffers = 500;
    // Together the rounds have more edges than the cap allows.
    for (std::size_t first = 0; first < 2 * WatchAllowance::kMostEdges; first += 2 * kBuffers) {
        for (std::size_t index = first; index < first + 2 * kBuffers; index += 2)
            ASSERT_TRUE(comes_to_be_cached(map_and_touch(index))) << index;
        clear_the_room();
    }
}

// Nothing here uses the cache between the first watch and the count.
TEST_F(WatchedMany, HolesInOneWatchedMappingAddNoMoreThanTheCap) {
    mprotect(room.page(0), room.size(), kWritable);
    *room.page(0) = std::byte{1};
    use(room.page(0), kPage);
    ASSERT_TRUE(has(room.page(0)));
    for (std::size_t index = 1; index < kRoom; index += 2) map_and_touch(index);
    EXPECT_LE(added_mappings(), KernelWatch::kMostFragments + 2 * KernelWatch::kUnmappingsPerCount + kSlack);

    EXPECT_FALSE(has(room.page(0)));
    for (int count = 0; count < 3; ++count) use(room.page(0), kPage);
    EXPECT_FALSE(has(room.page(0)));

    clear_the_room();
    ASSERT_TRUE(comes_to_be_cached(map_and_touch(0)));
    map_at(room.page(0));
    EXPECT_FALSE(has(room.page(0)));
}

}  // namespace
}  // namespace btl_rdma
