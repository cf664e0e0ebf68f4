// Which way GPU memory takes, by the counts of the simulated fabric and of the stand-in GPUs.
#include <cinttypes>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "test/mpi/fabric_counts.hpp"
#include "test/mpi/gpu_buffer.hpp"

namespace btl_rdma::test {
namespace {

// What a rendezvous may send beside its payload.
constexpr std::uint64_t kControlBytes = 4 * kKiB;

// Rings are lent, and so registered, early in a connection's life.
void warm_up() { ping_pong(200); }

const Case no_copy("direct_gpu/messages_are_copied_by_nobody", [] {
    warm_up();
    for (const Direction direction : kDirections) {
        for (const std::size_t size : {64 * kKiB, 64 * kKiB + 8, kMiB, 4 * kMiB + 8, 64 * kMiB}) {
            const Allocated own(direction.own(), size);
            const CopyMeter copied;
            const Counter sent("bytes_sent"), direct("gpu_direct_bytes"), staged("gpu_staged_bytes");
            pass_on(own, size, 1);
            const std::uint64_t registrations = fabric_count("registrations");
            pass_on(own, size, 2);
            check(fabric_count("registrations") == registrations,
                  "a second message of %zu bytes from %d to %d registered memory", size, direction.from,
                  direction.to);
            check(copied.bytes() == 0, "%" PRIu64 " of %zu bytes were copied", copied.bytes(), size);
            check(sent.growth() < kControlBytes, "%" PRIu64 " bytes went by fragments", sent.growth());
            direct.expect_exactly(job.leads() ? 0 : 2 * size);
            staged.expect_exactly(0);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
});

const Case no_copy_in_windows("direct_gpu/windows_are_copied_by_nobody", [] {
    for (const Direction direction : kDirections) {
        const Allocated memory(direction.to, 64 * kKiB), own(direction.from, 64 * kKiB);
        const Window window(memory.address, memory.size);
        const CopyMeter copied;
        fill(own.view, own.size, job.rank);
        MPI_Win_fence(0, window);
        window.put(own.address, own.size, job.partner(), 0);
        MPI_Win_fence(0, window);
        verify(memory.view, memory.size, job.partner());
        fill(own.view, own.size, 9);
        window.get(own.address, own.size, job.partner(), 0);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        verify(own.view, own.size, job.rank);
        check(copied.bytes() == 0, "%" PRIu64 " bytes were copied", copied.bytes());
    }
});

const Case parts("direct_gpu/parts_of_an_allocation_share_a_registration", [] {
    warm_up();
    const Allocated own(0, 8 * kMiB);
    pass_on(own, 64 * kKiB, 1);
    const std::uint64_t registrations = fabric_count("registrations");
    for (std::size_t at = kMiB; at < own.size; at += kMiB)
        pass_on({own.address + at, own.view + at, 0}, 64 * kKiB, at);
    check(fabric_count("registrations") == registrations, "they were registered one by one");
});

// The simulated devices map the memory that they have registered, and so does the stand-in.
std::size_t mapped_gpu_bytes() {
    std::ifstream maps("/proc/self/maps");
    std::size_t bytes = 0;
    for (std::string line; std::getline(maps, line);) {
        if (line.find("stand-in-gpu") == std::string::npos) continue;
        bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
    }
    return bytes;
}

const Case freed("direct_gpu/freed_memory_is_let_go", [] {
    const Allocated later(0, kMiB);
    pass_on(Allocated(0, 16 * kMiB), 16 * kMiB, 1);
    pass_on(later, later.size, 2);
    check(mapped_gpu_bytes() < 16 * kMiB, "%zu bytes are still held", mapped_gpu_bytes());

    // The case's time limit fails it if that takes a further message.
    pass_on(Allocated(0, 16 * kMiB), 16 * kMiB, 3);
    while (mapped_gpu_bytes() >= 16 * kMiB) sleep_outside_mpi(0.05);
});

// The test sets a budget of 8 MiB.
const Case budget("small_bar/registrations_stay_within_the_budget", [] {
    const Allocated own(0, 48 * kMiB);
    for (const std::size_t size : {kMiB, 3 * kMiB, 7 * kMiB, 24 * kMiB}) {
        for (std::size_t at = 0; at + size <= own.size; at += size) {
            const CopyMeter copied;
            pass_on({own.address + at, own.view + at, size}, size, at);
            // ob1 offers a message whole or not at all.
            check((size > 7 * kMiB && !job.own_pml) || copied.bytes() == 0, "%zu bytes were staged", size);
            const std::size_t registered = mapped_gpu_bytes() - own.size;
            check(registered <= 8 * kMiB, "%zu bytes are registered", registered);
        }
    }
});

// These GPUs may hold back what an adapter has written until they are flushed.
const Case visible("unordered_gpu/data_is_visible_on_completion", [] {
    for (const int gpu : {0, 2}) {
        for (const std::size_t size : {64 * kKiB, 9 * kMiB}) {
            const Allocated own(gpu, size), memory(kHost, size);
            std::vector<std::byte> seen(size);
            gpus().watch(own.address, seen);
            pass_on(own, size, 1);
            if (!job.leads()) verify(seen.data(), size, 1);

            fill(memory.view, size, 2);
            const Window window(memory.address, size);
            MPI_Win_fence(0, window);
            window.get(own.address, size, job.partner(), 0);
            MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
            verify(seen.data(), size, 2);
        }
    }
});

const Case ordered("direct_gpu/an_ordered_gpu_is_not_flushed", [] {
    pass_on(Allocated(0, kMiB), kMiB, 1);
    check(gpus().flushes == 0, "it was flushed");
});

const Case pinned("staged_gpu/buffers_are_locked_and_several_travel_at_once", [] {
    const Allocated own(job.leads() ? kHost : 0, 8 * kMiB);
    const Counter staged("gpu_staged_bytes"), direct("gpu_direct_bytes");
    const std::uint64_t locked = gpus().copied_with_locked_pages;
    pass_on(own, own.size, 1);
    check(gpus().copied_with_locked_pages - locked == (job.leads() ? 0 : own.size),
          "pageable memory was used");
    staged.expect_exactly(job.leads() ? 0 : own.size);
    direct.expect_exactly(0);

    // Before it has seen any completion, a put has copied some buffers and sent them off, and not the rest.
    const Allocated memory(kHost, own.size);
    const Window window(memory.address, memory.size);
    MPI_Win_fence(0, window);
    if (!job.leads()) window.put(own.address, 1, job.partner(), 0);
    MPI_Win_fence(0, window);
    if (!job.leads()) {
        const CopyMeter copied;
        const std::uint64_t sent = fabric_count("sent_bytes");
        window.put(own.address, own.size, job.partner(), 0);
        check(copied.bytes() >= kMiB && copied.bytes() < own.size, "%" PRIu64 " bytes were copied",
              copied.bytes());
        sleep_outside_mpi(0.2);
        check(fabric_count("sent_bytes") - sent >= kMiB, "the buffers do not travel together");
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (job.leads()) verify(memory.view, memory.size, 1);
});

// ob1 copies a message from GPU memory by its own protocol.
const Case pinned_source("staged_source/both_ends_use_staging_buffers", [] {
    const Allocated own(0, 8 * kMiB + 5);
    const Counter sent("bytes_sent"), staged("gpu_staged_bytes");
    const std::uint64_t locked = gpus().copied_with_locked_pages;
    pass_on(own, own.size, 1);
    check(gpus().copied_with_locked_pages - locked == own.size, "pageable memory was used");
    check(sent.growth() < kControlBytes, "%" PRIu64 " bytes went by fragments", sent.growth());
    staged.expect_exactly(own.size);
});

std::string port_beside(int gpu) { return "simib" + std::to_string(gpu) + ":1"; }

// Whether the adapter on that GPU's switch has carried the payload, and nothing was staged.
class AdapterMeter {
  public:
    explicit AdapterMeter(int gpu) : gpu_(gpu) { MPI_Barrier(MPI_COMM_WORLD); }
    [[nodiscard]] bool has_carried(std::size_t size) const {
        return gpu_ == kHost || (carried() - start_ >= size && copied_.bytes() == 0);
    }

  private:
    [[nodiscard]] std::uint64_t carried() const {
        return gpu_ == kHost
                   ? 0
                   : fabric_count(job.leads() ? "sent_bytes" : "received_bytes", port_beside(gpu_).c_str());
    }

    int gpu_;
    CopyMeter copied_;
    std::uint64_t start_ = carried();
};

void expect_own_adapters(Direction direction, bool checks_sink = true) {
    const int watched = job.leads() || checks_sink ? direction.own() : kHost;
    for (const std::size_t size : {64 * kKiB, 6 * kMiB}) {
        const Allocated own(direction.own(), size);
        // Only from a first message does a sender learn on which device its receiver wants host memory.
        if (direction.from == kHost) pass_on(own, size, 1);
        const AdapterMeter message(watched);
        pass_on(own, size, 2);
        check(message.has_carried(size), "a message of %zu bytes from %d to %d went another way", size,
              direction.from, direction.to);

        const Window window(own.address, size);
        if (job.leads()) fill(own.view, size, 3);
        MPI_Win_fence(0, window);
        const AdapterMeter put(watched);
        if (job.leads()) window.put(own.address, size, job.partner(), 0);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        verify(own.view, size, 3);
        check(put.has_carried(size), "a put of %zu bytes from %d to %d went another way", size,
              direction.from, direction.to);
    }
}

const Case alike("near_gpu/like_gpus_and_hosts", [] {
    for (int gpu = StandInGpus::kCount - 1; gpu >= 0; --gpu) {
        for (const Direction direction : {Direction{gpu, gpu}, {gpu, kHost}, {kHost, gpu}})
            expect_own_adapters(direction);
    }
});

const Case crossed("joined_rails/any_two_gpus", [] {
    for (int from = 0; from < StandInGpus::kCount; ++from) {
        for (int to = 0; to < StandInGpus::kCount; ++to) expect_own_adapters({from, to});
    }
});

const Case apart("separate_rails/the_source_keeps_its_adapter", [] {
    for (const Direction direction : {Direction{1, 2}, {3, 0}}) expect_own_adapters(direction, false);
});

void switch_port(const char* host, int gpu, const char* state) {
    const std::string command = std::string("switch-port ") + host + " " + port_beside(gpu) + " " + state;
    // NOLINTNEXTLINE(concurrency-mt-unsafe,cert-env33-c): it is the fabric's own command
    if (job.leads()) require(std::system(command.c_str()) == 0, "switching a port");
}

// Sends until messages are direct again, and with `gpu` until they take the adapter beside it. The case's
// time limit fails it if that never happens.
void await_full_speed(const Buffer& own, int gpu) {
    for (std::uint64_t round = 0;; ++round) {
        const CopyMeter copied;
        const AdapterMeter meter(gpu);
        pass_on(own, own.size, round);
        int is_back = meter.has_carried(own.size) && copied.bytes() == 0 ? 1 : 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_back, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        if (is_back != 0) return;
    }
}

const Case uncabled("uncabled_rails/messages_settle_on_a_rail", [] {
    for (const Direction direction : {Direction{1, 2}, {kHost, 3}, {2, kHost}, {0, 0}}) {
        const bool is_near = job.leads() || direction.from == kHost || direction.from == direction.to;
        await_full_speed(Allocated(direction.own(), 64 * kKiB), is_near ? direction.own() : kHost);
    }
});

const Case outage("gpu_outage/another_adapter_takes_over_and_hands_back", [] {
    const Allocated own(2, 3 * kMiB);
    for (const char* host : {"n1", "n2"}) {
        await_full_speed(own, 2);
        switch_port(host, 2, "down");
        await_full_speed(own, kHost);
        switch_port(host, 2, "up");
    }
    await_full_speed(own, 2);
});

}  // namespace
}  // namespace btl_rdma::test
