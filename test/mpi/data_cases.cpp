// Contiguous messages between partners: every size that matters, long streams, unusual buffers.
#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "btl_rdma/transport/rma/read_mark.hpp"
#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kLargest = 64 * kMiB;
// A limit may count ob1's header and the plugin's, which together stay below this.
constexpr std::size_t kHeaderRoom = 128;

void add_sizes_around(std::set<std::size_t>& sizes, std::size_t edge, std::size_t step) {
    for (std::size_t below = 0; below <= std::min(edge, kHeaderRoom); below += step)
        sizes.insert(edge - below);
    sizes.insert({edge - 1, edge + 1});
}

std::set<std::size_t> boundary_sizes() {
    std::set<std::size_t> sizes{kLargest};
    for (std::size_t size = 0; size <= 300; ++size) sizes.insert(size);
    const std::size_t scale = job.full ? 16 : 1;
    for (std::size_t power = 512; power <= kLargest; power *= 2) {
        if (power <= 128 * kKiB * scale) {
            add_sizes_around(sizes, power, power <= 8 * kKiB * scale ? 1 : 16);
        } else if (power <= kMiB || job.full) {
            sizes.insert({power - 1, power, power + 1});
        } else if (power <= 16 * kMiB) {
            sizes.insert(power + 1);
        }
    }
    const std::vector<std::size_t> limits = size_parameters();
    check(limits.size() >= 3, "MPI_T shows only %zu of the plugin's limits", limits.size());
    for (const std::size_t limit : limits) {
        if (limit == 0 || limit > (job.full ? kLargest : 4 * kMiB)) continue;
        add_sizes_around(sizes, limit, limit <= 64 * kKiB * scale ? 1 : kHeaderRoom);
    }
    return sizes;
}

// The two ends are misaligned differently, and differently for each size.
Message misaligned(std::size_t size, std::uint64_t seed) {
    return {size, seed, (size * 5 + (job.leads() ? 1 : size / 3 + 3)) % 64};
}

const Case small_sizes("data/small_sizes", [] {
    const Counter bytes(job.leads() ? "bytes_received" : "bytes_sent");
    const Counter got("bytes_got"), put("bytes_put");
    std::uint64_t total = 0;
    // One at a time, so that each takes the path of an idle connection.
    for (std::size_t size = 0; size <= 300; total += size++) ping_pong(1, size);
    bytes.expect_at_least(total);
    got.expect_exactly(0);
    put.expect_exactly(0);
});

// Blocking calls one way, where a message may come before its receive.
const Case boundaries_blocking("data/boundaries_blocking", [] {
    const RdmaMeter meter;
    std::uint64_t large = 0;
    for (const std::size_t size : boundary_sizes()) {
        Message message = misaligned(size, size);
        job.leads() ? message.send(job.partner()) : message.receive(job.partner());
        if (size >= kRendezvousSize) large += size;
    }
    meter.expect(job.leads() ? large : 0, job.leads() ? 0 : large);
});

// Many at once the other way, where every receive is posted first.
const Case boundaries_posted("data/boundaries_posted", [] {
    constexpr std::size_t kWindow = 64;
    const std::set<std::size_t> all = boundary_sizes();
    const std::vector<std::size_t> sizes(all.begin(), all.upper_bound(job.full ? 4 * kMiB : kRendezvousSize));
    for (std::size_t first = 0; first < sizes.size(); first += kWindow) {
        Batch batch;
        if (!job.leads()) Message(0, 0).receive(job.partner());
        for (std::size_t at = first; at < std::min(first + kWindow, sizes.size()); ++at) {
            job.leads() ? batch.receive(misaligned(sizes[at], at), job.partner())
                        : batch.send(misaligned(sizes[at], at), job.partner());
        }
        if (job.leads()) Message(0, 0).send(job.partner());
        batch.finish();
    }
});

const Case synchronous("data/synchronous", [] {
    for (std::size_t size = 0; size <= kMiB; size = size * 3 + 1) {
        Message out = misaligned(size, size + job.rank);
        MPI_Request request = out.start_synchronous_send(job.partner());
        misaligned(size, size + job.partner()).receive(job.partner());
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
});

// Small and large messages take different paths, and must still match in order.
const Case both_ways("data/both_ways", [] {
    constexpr std::uint64_t kMessages = 400;
    const auto size_of = [](std::uint64_t number) {
        const std::uint64_t scrambled = number * 2654435761U >> 7;
        return scrambled % (number % 40 == 0 ? 2 * kRendezvousSize : number % 4 == 0 ? 20 * kKiB : 200);
    };
    // Several times, since only some rounds see a send complete ahead of a read.
    for (int round = 0; round < 8; ++round) {
        Batch batch;
        for (std::uint64_t number = 0; number < kMessages; ++number) {
            batch.send(misaligned(size_of(number), 2 * number + job.rank), job.partner());
            batch.receive(misaligned(size_of(number), 2 * number + job.partner()), job.partner());
        }
        batch.finish();
    }
});

// No message goes back, so credits must return by themselves.
const Case one_way("data/one_way_100000", [] {
    constexpr std::uint64_t kMessages = 100'000, kWindow = 1000, kBlocking = 3000;
    const Counter messages(job.leads() ? "messages_sent" : "messages_received");
    job.leads() ? Message(0, 0).receive(job.partner()) : Message(0, 0).send(job.partner());
    Batch batch;
    for (std::uint64_t number = 0; number < kMessages; ++number) {
        Message message(8 + number % 25, number);
        if (!job.leads()) {
            message.receive(job.partner());
        } else if (number < kBlocking || (job.full && number < kMessages / 2)) {
            message.send(job.partner());
        } else {
            batch.send(std::move(message), job.partner());
            if (number % kWindow == 0) batch.finish();
        }
    }
    batch.finish();
    messages.expect_at_least(kMessages);
});

const Case read_marks("data/payload_like_the_read_mark", [] {
    const RdmaMeter meter;
    const std::vector<std::uint64_t> marks(kMiB / sizeof kReadMark, kReadMark);
    if (job.leads()) return send(std::as_bytes(std::span(marks)).data(), kMiB, job.partner());
    std::vector<std::uint64_t> received(marks.size());
    receive(std::as_writable_bytes(std::span(received)).data(), kMiB, job.partner());
    require(received == marks, "every word arrives");
    meter.expect(0, kMiB);
});

const Case read_only("data/read_only_source", [] {
    const RdmaMeter meter;
    std::uint64_t large = 0;
    for (const std::size_t size : {std::size_t{9}, 3 * kKiB, 40 * kKiB, kRendezvousSize, 2 * kMiB + 1}) {
        if (size >= kRendezvousSize) large += size;
        if (!job.leads()) {
            Message(size, size).receive(job.partner());
            continue;
        }
        void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(pages != MAP_FAILED, "mmap");
        fill(static_cast<std::byte*>(pages), size, size);
        require(mprotect(pages, size, PROT_READ) == 0, "mprotect");
        send(static_cast<std::byte*>(pages), size, job.partner());
        munmap(pages, size);
    }
    meter.expect(job.leads() ? large : 0, job.leads() ? 0 : large);
});

}  // namespace
}  // namespace btl_rdma::test
