#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/wire/private_data.hpp"

namespace btl_rdma {

// The pinned words of one queue pair.
struct alignas(64) ConnectionWords {
    CreditSlot incoming;
    CreditSlot outgoing;  // the source of writes to the peer's credit slot
    Le64 read_sink;       // the sink of reads from that slot, and of atomics whose result nobody wants
    Le64 atomic_result;   // for an atomic whose own buffer has no key on this device
};

class CreditSlotPool {
  public:
    struct Entry {
        ConnectionWords* words;
        const Keys* keys;
    };
    struct Return {
        CreditSlotPool* pool;
        const Keys* keys;
        void operator()(ConnectionWords* words) const { pool->free_.push_back({words, keys}); }
    };
    using Lease = std::unique_ptr<ConnectionWords, Return>;

    // Memory is pinned in whole pages.
    static std::size_t slab_bytes() { return page_size(); }

    explicit CreditSlotPool(Memory& memory) : memory_(memory) {}

    // Returns zeroed words. Throws Error if none can be pinned.
    Lease take() {
        if (free_.empty()) grow();
        const Entry entry = free_.back();
        free_.pop_back();
        return Lease(new (entry.words) ConnectionWords{}, Return{this, entry.keys});
    }

  private:
    void grow() {
        std::unique_ptr<PinnedBlock> slab =
            memory_.allocate(slab_bytes(), kReadSink | kRemoteRead | kRemoteWrite, Claim::kEssential);
        if (!slab) throw Shortage(memory_.explain_shortage(slab_bytes()));
        const PinnedBlock& block = *slabs_.emplace_back(std::move(slab));
        for (std::size_t offset = 0; offset < slab_bytes(); offset += sizeof(ConnectionWords)) {
            free_.push_back({reinterpret_cast<ConnectionWords*>(block.data + offset), &block.keys});
        }
    }

    Memory& memory_;
    std::vector<std::unique_ptr<PinnedBlock>> slabs_;
    std::vector<Entry> free_;
};

}  // namespace btl_rdma
