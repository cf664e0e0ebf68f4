#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/flow/ring.hpp"
#include "btl_rdma/transport/queues/endpoint_handle.hpp"

namespace btl_rdma {

// The rings that this process has lent and polls. They are few, so that polling does not grow with the job.
class RingTable {
  public:
    static constexpr std::size_t kCapacity = 16;

    static inline std::array<std::byte, sizeof(Le32)> never_empty{std::byte{1}};

    struct Ring {
        // In a ring that is not in use something always seems to be landing, which ends `next_landing`.
        RingReader reader{never_empty.data(), 0};
        EndpointHandle* endpoint = nullptr;
        std::unique_ptr<PinnedBlock> block;
        bool is_bulk = false;  // its peer has kCreditsBulk or more
    };

    explicit RingTable(Memory& memory);
    RingTable(const RingTable&) = delete;
    RingTable& operator=(const RingTable&) = delete;

    Ring* begin() { return rings_.data(); }
    Ring* end() { return end_; }
    // The first ring from `from` on in which a frag is landing, or `end`.
    [[gnu::always_inline]] static Ring* next_landing(Ring* from) {
        while (!is_landing(from->reader.next())) ++from;
        return from;
    }
    // Null if the endpoint has no ring.
    Ring* find(const EndpointHandle& endpoint);

    // False if all rings are taken, or the memory cannot be pinned.
    bool add(EndpointHandle& endpoint);
    // Nothing may be able to land in the ring any more.
    void remove(Ring& ring);
    // Whether one more peer may get kCreditsBulk.
    [[nodiscard]] bool has_room_for_bulk() const;

    // Nothing is lent while memory is being given back, or after `stop_lending`.
    [[nodiscard]] bool is_lending() const { return !is_paused_ && !is_stopped_; }
    void pause_lending() { is_paused_ = true; }
    void stop_lending() { is_stopped_ = true; }
    // While rings or memory are short, idle peers lose their rings sooner.
    [[nodiscard]] bool is_contended() const { return is_contended_; }
    void note_contention() { is_contended_ = true; }
    // Ends the pause and the contention.
    void on_tick() { is_paused_ = is_contended_ = false; }

  private:
    std::array<Ring, kCapacity + 1> rings_;
    Ring* end_ = rings_.data();
    Memory& memory_;
    std::size_t limit_;
    bool is_paused_ = false;
    bool is_stopped_ = false;
    bool is_contended_ = false;
};

}  // namespace btl_rdma
