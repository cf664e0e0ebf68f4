// Sends and receives. The engine's user owns them, and gets each back once, when it has ended. They have no
// initialisers, since a small message touches few of their members.
#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/matching/formats.hpp"
#include "btl_rdma/matching/handle_table.hpp"
#include "btl_rdma/matching/keyed_queues.hpp"
#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma::matching {

class Context;
struct Link;

// The wildcard for a source or a tag. As a tag it matches none of the negative ones, which are MPI's own.
constexpr std::int32_t kAny = -1;

constexpr std::uint64_t key_of(std::uint32_t source, std::uint32_t tag) {
    return std::uint64_t{tag} << 32 | source;
}
constexpr std::int32_t source_of(std::uint64_t key) { return static_cast<std::int32_t>(key); }
constexpr std::int32_t tag_of(std::uint64_t key) { return static_cast<std::int32_t>(key >> 32); }

// Reads or writes a buffer that has gaps, or that the processor must not touch. It is called on any
// thread, by one at a time, and must not call the engine.
class Packer {
  public:
    // Whether the bytes lie in one piece in GPU memory, where an adapter may reach them by their address.
    [[nodiscard]] virtual bool is_contiguous_on_gpu() const = 0;
    // Packs the bytes from `offset` on, and returns how many. It may stop short of `to` at the end of a
    // number. Only a contiguous buffer is ever asked to skip any.
    virtual std::size_t pack(std::size_t offset, std::span<std::byte> to) = 0;
    virtual void unpack(std::size_t offset, Bytes from) = 0;

  protected:
    ~Packer() = default;
};

struct Buffer {
    std::byte* data;  // with a packer, only an adapter may use it
    std::size_t size;
    Packer* packer;
};

enum class Outcome : std::uint8_t { kDone, kCancelled, kRevoked, kPeerFailed };

// A part of a send's buffer while the receiver may read it.
struct Offer {
    std::size_t length;  // 0 if there is none
    void* registration;
    Bytes keys;
};

struct Send {
    // The user sets these.
    Buffer buffer;
    bool is_synchronous;

    Outcome outcome;

    enum class State : std::uint8_t {
        kWaiting,
        kAwaitingReceiver,
        kAwaitingStaging,
        kStaged,
        kStreaming,
        kLeaving
    };
    State state;
    std::uint32_t parcels;  // that are not sent yet
    Send* next;
    Link* link;
    Handle handle;
    Envelope envelope;
    const Context* named_by;  // null if the envelope has the receiver's number for the context
    Offer offer;
    Handle receive;
    std::size_t offset;  // of the next byte to stream or to stage
    std::size_t end;
};

// The user sets `key` to the source and the tag that it wants. A match replaces it with the message's.
struct Receive : Keyed<Receive> {
    Buffer buffer;

    std::size_t length;  // of the message, which is truncated if the buffer is smaller
    Outcome outcome;

    bool is_posted;
    std::uint64_t order;  // among the receives that are posted

    // The rest is for a rendezvous.
    enum class State : std::uint8_t { kPulling, kFetchDue, kFetching };
    State state;
    bool has_failed_fetch;
    bool is_staged;         // its GPU memory could not be registered
    std::uint32_t fetches;  // in flight
    Link* link;
    Handle handle;
    Handle send;
    std::size_t received;  // up to the start of the offer, while there is one
    std::size_t fetched;   // the end of the fetches that have been started
    std::size_t offer_end;
    std::size_t most_fetch_bytes;
    std::uint64_t remote;  // the address of the message's first byte at its sender
    std::span<std::byte> keys;

    [[nodiscard]] std::size_t wanted() const { return length < buffer.size ? length : buffer.size; }
};

}  // namespace btl_rdma::matching
