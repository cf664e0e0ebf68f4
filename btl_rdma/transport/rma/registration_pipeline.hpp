// Transfers whose local buffer is not registered, or is GPU memory.
#pragma once

#include <algorithm>
#include <memory>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/memory/bounce.hpp"
#include "btl_rdma/memory/gpu/gpu_memory.hpp"
#include "btl_rdma/transport/rma/rail_devices.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"

namespace btl_rdma {

// Nobody looks at these buffers before a completion, so their bytes may land in any order.
constexpr unsigned kGetSinkAccess = kReadSink | kRelaxedOrder;
constexpr unsigned kPutSourceAccess = kLocalRead | kRelaxedOrder;

// Several chunks fit in the budget at once.
inline std::size_t most_chunk_bytes(const Memory& memory) {
    return std::clamp<std::size_t>(memory.budget() / 8, kBounceBytes, 16 << 20);
}

// How a transfer goes that has GPU memory at either end.
struct GpuPlan {
    std::optional<GpuPlace> place{};    // of the local buffer; nothing for host memory
    std::size_t most_direct_bytes = 0;  // of that buffer in one registration; 0 if it is staged
    DeviceSet devices = 0;              // to register it on; 0 unless a device is to reach GPU memory
};

// A put or a get while the pipeline has it. The user owns it, and sets only the first two members.
struct PipelinedTransfer {
    Transfer rest;  // what has not been submitted yet
    const RailDevices* devices = nullptr;
    std::size_t chunk_bytes = 0;
    std::size_t chunks_in_flight = 0;
    PipelinedTransfer* next = nullptr;
    Mutex mutex{};
    struct ForGpu : GpuPlan {
        std::byte* first_local;
        std::uint64_t first_remote;
    };
    std::optional<ForGpu> gpu = std::nullopt;
};

// Registers a transfer's buffer chunk by chunk, so that each chunk travels while the next is being
// registered. GPU memory that cannot be registered goes through staging buffers. If nothing can be pinned, it
// copies through the bounce buffer. It never refuses a transfer for want of pinned memory: osc/rdma would try
// again for ever, and ob1 would wait for a completion that may never come. It is used on application threads,
// outside the transport's lock.
//
// It calls these static members of User:
//   submit(PipelinedTransfer&, const Transfer& chunk)  gives the transport a copy, or returns false
//   on_finished(PipelinedTransfer&)                    `rest.failed` tells how it went
//   end_job(reason)                                    does not return
class RegistrationPipeline {
  public:
    // Throws Error if the bounce buffer cannot be pinned.
    explicit RegistrationPipeline(Memory& memory)
        : memory_(memory), bounce_(allocate_bounce_buffer(memory)) {}

    template <Threading Mode, class User>
    void start(PipelinedTransfer& whole) {
        whole.chunk_bytes = std::min(kFirstChunkBytes, most_chunk_bytes(memory_));
        LockFor<Mode> lock(whole.mutex);
        submit_chunks<User>(whole);
        go_on<Mode, User>(whole, std::move(lock));
    }
    template <Threading Mode, class User>
    void start_for_gpu(PipelinedTransfer& whole, const GpuPlan& plan) {
        whole.gpu = {plan, whole.rest.local, whole.rest.remote};
        whole.rest.is_for_gpu = plan.devices != 0 && whole.rest.window.is_on_gpu();
        whole.chunk_bytes = std::min(kFirstChunkBytes, most_chunk_bytes(memory_));
        LockFor<Mode> lock(whole.mutex);
        submit_chunks_for_gpu<User>(whole, *whole.gpu);
        go_on<Mode, User>(whole, std::move(lock));
    }

    // Call this when the transport has handed a chunk back.
    template <Threading Mode, class User>
    void on_chunk_done(PipelinedTransfer& whole, const Transfer& chunk) {
        const bool was_bounced = chunk.local_keys == &bounce_->keys;
        if (was_bounced) {
            finish_bounce<Mode, User>(whole, chunk);
        } else {
            whole.gpu ? finish_chunk_for_gpu<User>(*whole.gpu, chunk) : memory_.release(chunk.local_keys);
        }
        LockFor<Mode> lock(whole.mutex);
        if (!was_bounced) --whole.chunks_in_flight;
        if (chunk.failed) whole.rest.failed = true;
        if (whole.rest.length > 0)
            whole.gpu ? submit_chunks_for_gpu<User>(whole, *whole.gpu) : submit_chunks<User>(whole);
        go_on<Mode, User>(whole, std::move(lock));
    }

  private:
    static constexpr std::size_t kFirstChunkBytes = 256 * 1024;

    static void advance(Transfer& rest, std::size_t bytes) {
        rest.local += bytes;
        rest.remote += bytes;
        rest.length -= bytes;
    }
    template <class User>
    void copy(std::byte* to, const std::byte* from, std::size_t size) const {
        if (!memory_.copy(to, from, size)) User::end_job(kGpuFailure);
    }

    template <Threading Mode, class User>
    void go_on(PipelinedTransfer& whole, LockFor<Mode> lock) {
        if (whole.chunks_in_flight > 0) return;
        lock.unlock();
        whole.rest.length > 0 && !whole.rest.failed ? queue_for_bounce<Mode, User>(whole)
                                                    : User::on_finished(whole);
    }

    // This goes on until memory cannot be pinned, and chunks that finish make room again. The cuts are the
    // same each time, so a buffer that is used again finds its chunks registered.
    template <class User>
    [[gnu::always_inline]] void submit_chunks(PipelinedTransfer& whole, DeviceSet planned = 0) {
        Transfer& rest = whole.rest;
        const unsigned access = rest.kind == TransferKind::kPut ? kPutSourceAccess : kGetSinkAccess;
        while (rest.length > 0 && !rest.failed) {
            Transfer chunk = rest;
            chunk.length = rest.length < 2 * whole.chunk_bytes ? rest.length : whole.chunk_bytes;
            const DeviceSet devices = planned != 0 ? planned : whole.devices->for_transfer(chunk.length);
            chunk.local_keys = memory_.acquire(chunk.local, chunk.length, access, devices);
            if (chunk.local_keys == nullptr) return;
            if (!User::submit(whole, chunk)) return memory_.release(chunk.local_keys);
            ++whole.chunks_in_flight;
            advance(rest, chunk.length);
            if (4 * whole.chunk_bytes <= most_chunk_bytes(memory_)) whole.chunk_bytes *= 4;
        }
    }

    // Registered chunks go on until the GPU's budget is spent. If not even one fits, the rest is staged.
    template <class User>
    [[gnu::noinline]] void submit_chunks_for_gpu(PipelinedTransfer& whole, GpuPlan& plan) {
        if (!plan.place) return submit_chunks<User>(whole, plan.devices);
        const GpuPlace place = *plan.place;
        GpuMemory& gpu = *memory_.gpu();
        while (whole.rest.length > 0 && !whole.rest.failed) {
            Transfer chunk = whole.rest;
            if (plan.most_direct_bytes != 0) {
                chunk.length = std::min(chunk.length, plan.most_direct_bytes);
                chunk.is_for_gpu = true;
                chunk.local_keys =
                    gpu.acquire(place, AddressRange::of(chunk.local, chunk.length), plan.devices);
                if (chunk.local_keys == nullptr && whole.chunks_in_flight > 0) return;
                if (chunk.local_keys == nullptr) {
                    plan.most_direct_bytes = 0;
                    continue;
                }
            } else {
                if (whole.chunks_in_flight == StagingBuffers::kMostInFlight) return;
                if ((chunk.local = gpu.staging().take()) == nullptr) return;
                chunk.length = std::min(chunk.length, StagingBuffers::kBytes);
                chunk.local_keys = gpu.staging().keys();
                if (chunk.kind == TransferKind::kPut) copy<User>(chunk.local, whole.rest.local, chunk.length);
            }
            if (!User::submit(whole, chunk)) User::end_job("out of memory during a transfer");
            ++whole.chunks_in_flight;
            advance(whole.rest, chunk.length);
        }
    }

    template <class User>
    [[gnu::noinline]] void finish_chunk_for_gpu(const PipelinedTransfer::ForGpu& whole,
                                                const Transfer& chunk) {
        if (!whole.place) return memory_.release(chunk.local_keys);
        GpuMemory& gpu = *memory_.gpu();
        const bool has_arrived = chunk.kind != TransferKind::kPut && !chunk.failed;
        if (chunk.is_local_on_gpu()) {
            if (has_arrived && !gpu.make_visible(*whole.place, chunk.local)) User::end_job(kGpuFailure);
            return gpu.release(*chunk.local_keys);
        }
        if (has_arrived)
            copy<User>(whole.first_local + (chunk.remote - whole.first_remote), chunk.local, chunk.length);
        gpu.staging().give_back(chunk.local);
    }

    template <Threading Mode, class User>
    void queue_for_bounce(PipelinedTransfer& whole) {
        LockFor<Mode> lock(starved_mutex_);
        starved_.push_back(&whole);
        if (starved_.front() != &whole) return;
        lock.unlock();
        bounce_chunk<User>(whole);
    }

    template <class User>
    void bounce_chunk(PipelinedTransfer& whole) {
        Transfer chunk = whole.rest;
        chunk.length = std::min(chunk.length, bounce_->size);
        if (chunk.kind == TransferKind::kPut) copy<User>(bounce_->data, chunk.local, chunk.length);
        chunk.local = bounce_->data;
        chunk.local_keys = &bounce_->keys;
        if (!User::submit(whole, chunk)) User::end_job("out of memory during a transfer");
    }

    template <Threading Mode, class User>
    void finish_bounce(PipelinedTransfer& whole, const Transfer& chunk) {
        if (chunk.kind != TransferKind::kPut && !chunk.failed)
            copy<User>(whole.rest.local, chunk.local, chunk.length);
        advance(whole.rest, chunk.length);
        LockFor<Mode> lock(starved_mutex_);
        starved_.pop_front();
        PipelinedTransfer* next = starved_.front();
        lock.unlock();
        if (next != nullptr) bounce_chunk<User>(*next);
    }

    Memory& memory_;
    std::unique_ptr<PinnedBlock> bounce_;
    // The transfers that can pin nothing and have nothing in flight. The first has the bounce buffer.
    Fifo<PipelinedTransfer> starved_;
    Mutex starved_mutex_;
};

}  // namespace btl_rdma
