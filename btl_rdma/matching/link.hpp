#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/matching/operations.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"

namespace btl_rdma::matching {

// A message that the engine gives to its Host. Its head, and a payload that had to be packed, lie behind it.
struct Parcel : Outgoing {
    Parcel* next;  // that of Outgoing is the transport's
    Link* link;
    Handle send;  // 0 unless a send ends with it
    std::size_t room;

    std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
    [[nodiscard]] Kind kind() const { return static_cast<Kind>(message.tag); }
};

// A read from an offer. The engine sets `local`, `remote` and `length`, and the offer's keys lie behind it.
struct Fetch : Transfer {
    // With kStaged, the Host puts a buffer of its own in `local`, and Engine::on_fetched copies from there.
    enum class Sink : std::uint8_t { kHost, kGpu, kStaged };
    Sink sink;
    int gpu;  // for the Host
    // With kGpu, a Host that puts the fetch off for its length alone says here how long it may be.
    std::size_t bytes_that_fit;

    Link* link;
    Handle receive;
    std::size_t key_bytes;

    std::byte* keys() { return reinterpret_cast<std::byte*>(this + 1); }
};

// The way to another process. The Host makes it, and keeps it for as long as the engine lasts.
struct Link {
    // Hands a kEager message over for good, or returns false with no effect.
    using SendNow = bool (*)(void* target, Envelope envelope, const std::byte* payload, std::size_t size);

    // Payloads below this size may go by `send_now`. The engine lowers it to 0 while sends must queue.
    std::atomic<std::size_t> open_below{0};

    // The Host sets these.
    SendNow send_now = nullptr;
    void* target = nullptr;
    std::size_t most_now_bytes = 0;       // of a payload for `send_now`
    std::size_t most_eager_bytes = 0;     // of a message with its head
    std::size_t most_piece_bytes = 0;     // of a kData message with its head
    std::size_t most_fetch_bytes = 0;     // 0 if it cannot read
    std::size_t most_staged_bytes = 0;    // of a staging buffer; 0 if it cannot offer or fetch GPU memory
    std::size_t most_staged_fetches = 0;  // in flight
    std::uint32_t route = 0;              // equal at two ends that understand each other's keys
    bool is_direct = false;               // the service thread may use it

    // The rest is the engine's.
    Fifo<Parcel> control;
    Fifo<Send> waiting;
    Fifo<Send> streams;
    Fifo<Receive> fetching;
    struct Staging {
        Fifo<Send> sends;                     // the first has the buffers
        std::array<std::byte*, 2> buffers{};  // the part that is offered, and the next
        std::size_t bytes_ahead = 0;          // in the second
    } staging;
    // What the Host has been given and has not sent yet.
    std::size_t queued_bytes = 0;
    std::size_t queued_pieces = 0;
    std::size_t staged_fetches = 0;
    std::uint64_t throttle_heard = 0;
    std::uint64_t throttle_told = 0;
    Link* next = nullptr;
    bool is_due = false;
    bool is_pumping = false;
    bool has_failed = false;

    [[nodiscard]] bool is_throttled() const { return throttle_heard % 2 != 0; }
    // Whether the buffer may be offered, or be fetched into.
    [[nodiscard]] bool can_address(const Buffer& buffer) const {
        return buffer.packer == nullptr || (most_staged_bytes != 0 && buffer.packer->is_contiguous_on_gpu());
    }
    void update_opening() {
        const bool is_open = send_now != nullptr && waiting.empty() && !is_throttled() && !has_failed;
        open_below.store(is_open ? most_now_bytes + 1 : 0, std::memory_order_relaxed);
    }
};

}  // namespace btl_rdma::matching
