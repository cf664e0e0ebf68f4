// Memory that moves under the registration cache: mremap, raw system calls, threads and child processes.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <thread>

#include "test/mpi/harness.hpp"

namespace {

using ReleaseHook = void(void*, std::size_t, bool);
ReleaseHook* const real_release_hook =
    reinterpret_cast<ReleaseHook*>(dlsym(RTLD_NEXT, "opal_mem_hooks_release_hook"));
std::atomic<bool> hooks_silenced{false};

}  // namespace

// Every report of Open MPI's memory hooks passes through here, so that a job can switch them off.
extern "C" void opal_mem_hooks_release_hook(void* address, std::size_t size, bool from_allocator) {
    if (real_release_hook != nullptr && !hooks_silenced) real_release_hook(address, size, from_allocator);
}

namespace btl_rdma::test {
namespace {

constexpr std::size_t kSize = kRendezvousSize;
constexpr int kWritable = PROT_READ | PROT_WRITE;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr int kMove = MREMAP_MAYMOVE | MREMAP_FIXED;

// As a container's system-call filter does.
void deny_userfaultfd() {
    std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{rules.size(), rules.data()};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0,
            "seccomp");
    check(syscall(SYS_userfaultfd, 1) == -1 && errno == EPERM, "userfaultfd is still allowed");
    check(job.control || read_counter("cache_misses") == 0, "the plugin may already be watching");
}

// These change the conditions for the cases that follow.
const Case denied("first/deny_userfaultfd", deny_userfaultfd, 1);
const Case silenced(
    "condition/silence_hooks", [] { hooks_silenced = true; }, 1);
const Case unprivileged(
    "condition/is_ordinary_user",
    [] {
        rlimit limit{};
        getrlimit(RLIMIT_MEMLOCK, &limit);
        check(getuid() != 0 && limit.rlim_max == 8 * kMiB,
              "this is not an ordinary user with the usual limit");
    },
    1);

std::byte* map(std::size_t size) {
    void* pages = mmap(nullptr, size, kWritable, kPrivate, -1, 0);
    require(pages != MAP_FAILED, "mmap");
    return static_cast<std::byte*>(pages);
}

void transfer(std::byte* data, std::size_t size, bool sends, std::uint64_t seed) {
    if (sends) {
        fill(data, size, seed);
        send(data, size, job.partner());
    } else {
        receive(data, size, job.partner());
        verify(data, size, seed);
    }
}

// `replace` puts new pages under a cached buffer, which the leader uses as a source and then as a sink.
void transfer_across(const std::function<void(std::byte*)>& replace) {
    std::byte* buffer = map(kSize);
    std::uint64_t seed = 0;
    for (const bool sends : {job.leads(), !job.leads()}) {
        transfer(buffer, kSize, sends, ++seed);
        const Counter hits("cache_hits"), misses("cache_misses");
        transfer(buffer, kSize, sends, ++seed);
        hits.expect_at_least(1);
        misses.expect_exactly(0);
        if (job.leads()) replace(buffer);
        transfer(buffer, kSize, sends, ++seed);
        if (job.leads()) misses.expect_at_least(1);
    }
    munmap(buffer, kSize);
}

void map_again(std::byte* address, int flag = MAP_FIXED_NOREPLACE) {
    require(syscall(SYS_mmap, address, kSize, kWritable, kPrivate | flag, -1, 0L) != -1, "mmap");
}

const Case moved_onto("moved/mremap_onto", [] {
    transfer_across([](std::byte* buffer) {
        require(mremap(map(kSize), kSize, kSize, kMove, buffer) == buffer, "mremap");
    });
});

const Case page_moved_onto("moved/mremap_onto_last_page", [] {
    transfer_across([](std::byte* buffer) {
        const auto page = static_cast<std::size_t>(getpagesize());
        require(mremap(map(page), page, page, kMove, buffer + kSize - page) != MAP_FAILED, "mremap");
    });
});

const Case moved_away("moved/mremap_away", [] {
    transfer_across([](std::byte* buffer) {
        std::byte* elsewhere = map(kSize);
        require(mremap(buffer, kSize, kSize, kMove, elsewhere) == elsewhere, "mremap");
        map_again(buffer);
        munmap(elsewhere, kSize);
    });
});

// Each thread replaces the pages of its own buffers while the main one is in MPI.
void release_from_threads(void (*replace)(std::byte*)) {
    constexpr std::size_t kThreads = 8;
    constexpr int kRepeats = 50;  // together more than the plugin's log holds
    std::byte* buffers = map(kThreads * kSize);
    for (std::uint64_t round = 0; round < (job.full ? 8 : 3); ++round) {
        for (std::size_t i = 0; i < kThreads; ++i)
            transfer(buffers + i * kSize, kSize, job.leads(), round * kThreads + i);
        std::vector<std::jthread> threads;
        threads.reserve(kThreads);
        for (std::size_t i = 0; i < kThreads; ++i) {
            threads.emplace_back([=] {
                for (int repeat = 0; repeat < (round == 0 ? kRepeats : 1); ++repeat)
                    replace(buffers + i * kSize);
            });
        }
        if (round > 0) exchange(job.partner(), kSize, round);
    }
    munmap(buffers, kThreads * kSize);
}

const Case threads_release("moved/many_threads", [] {
    release_from_threads([](std::byte* buffer) {
        require(mmap(buffer, kSize, kWritable, kPrivate | MAP_FIXED, -1, 0) == buffer, "mmap");
    });
});

const Case raw_unmapped("raw/munmap", [] {
    transfer_across([](std::byte* buffer) {
        require(syscall(SYS_munmap, buffer, kSize) == 0, "munmap");
        map_again(buffer);
    });
});

const Case raw_mapped_over("raw/mmap_fixed",
                           [] { transfer_across([](std::byte* buffer) { map_again(buffer, MAP_FIXED); }); });

const Case raw_discarded("raw/madvise", [] {
    transfer_across([](std::byte* buffer) {
        require(syscall(SYS_madvise, buffer, kSize, MADV_DONTNEED) == 0, "madvise");
    });
});

const Case raw_moved_onto("raw/mremap_onto", [] {
    transfer_across([](std::byte* buffer) {
        require(syscall(SYS_mremap, map(kSize), kSize, kSize, kMove, buffer) != -1, "mremap");
    });
});

const Case raw_threads_release("raw/many_threads", [] {
    release_from_threads([](std::byte* buffer) { map_again(buffer, MAP_FIXED); });
});

const Case grown("undisturbed/mremap_after_part_was_sent", [] {
    std::byte* buffer = map(4 * kSize);
    transfer(buffer + kSize, kSize, job.leads(), 1);
    buffer = static_cast<std::byte*>(mremap(buffer, 4 * kSize, 64 * kSize, MREMAP_MAYMOVE));
    require(buffer != MAP_FAILED, "mremap");
    verify(buffer + kSize, kSize, 1);
    transfer(buffer + kSize, 4 * kSize, job.leads(), 2);
    munmap(buffer, 64 * kSize);
});

// Each end starts a child while its source is pinned and unread, or being read.
void transfer_around_child(void (*run_child)(std::byte* source)) {
    constexpr std::size_t kLong = 4 * kSize;
    std::byte* source = map(2 * kLong);
    std::byte* sink = source + kLong;
    for (std::uint64_t round = 0; round < 3; ++round) {
        std::array<MPI_Request, 2> requests{};
        fill(source, kLong, round);
        MPI_Irecv(sink, kLong, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(source, kLong, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[1]);
        // A message behind the headers shows that the transfers have begun.
        if (round > 0) exchange(job.partner(), 8, round);
        run_child(source);
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        verify(sink, kLong, round);
        ping_pong(2);
    }
    munmap(source, 2 * kLong);
}

const Case forked("undisturbed/fork", [] {
    transfer_around_child([](std::byte* source) {
        const std::byte first = *source;
        const pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            const bool inherited = *source == first;
            std::fill_n(source, kSize, std::byte{});
            _exit(munmap(source, kSize) == 0 && inherited ? 0 : 1);
        }
        int status = -1;
        require(waitpid(child, &status, 0) == child, "waitpid");
        check(status == 0, "the child ended with status %d", status);
    });
});

const Case shelled("undisturbed/system", [] {
    transfer_around_child(
        [](std::byte*) { check(WEXITSTATUS(std::system("exit 7")) == 7, "the command did not run"); });
});

void expect_within_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    check(job.control || read_counter("peak_pinned_bytes") <= limit.rlim_cur,
          "more was pinned than the limit allows");
}

const Case oversized("limit/message_beyond_the_limit", [] {
    Message message((job.full ? 256 : 24) * kMiB, 1);
    job.leads() ? message.send(job.partner()) : message.receive(job.partner());
    expect_within_limit();
});

const Case evicted("limit/more_buffers_than_fit", [] {
    constexpr std::size_t kBuffers = 12;
    std::byte* buffers = map(kBuffers * kMiB);
    const RdmaMeter meter;
    for (std::size_t i = 0; i < kBuffers + 2; ++i)
        transfer(buffers + i % kBuffers * kMiB, kMiB, job.leads(), i);
    meter.expect(job.leads() ? kBuffers * kMiB : 0, job.leads() ? 0 : kBuffers * kMiB);
    expect_within_limit();
    munmap(buffers, kBuffers * kMiB);
});

const Case crowded("limit/more_in_flight_than_fits", [] {
    Batch batch;
    for (std::uint64_t i = 0; i < 10; ++i) {
        batch.receive(Message(kMiB, i), job.partner());
        batch.send(Message(kMiB, i), job.partner());
    }
    batch.finish();
    expect_within_limit();
});

}  // namespace
}  // namespace btl_rdma::test
