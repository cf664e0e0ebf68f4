// What travels on a queue pair. docs/architecture.md describes it; kWireVersion covers it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "btl_rdma/base/little_endian.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

enum class PacketKind : std::uint8_t {
    kMessage = 1,
    kBatch = 2,  // several messages, each behind a RecordHeader
    kPiece = 3,  // of a message that is larger than a packet
    kLastPiece = 4,
    kWindowRequest = 5,  // its tag is a WindowOperation; a write's bytes follow the request
    kWindowReply = 6,    // its tag is a Refusal; its body is an atomic's old value, or a read's bytes
    // The rest concern one connection, and are resent on the next as kNothing.
    kNothing = 7,
    kGrant = 8,          // here is a ring, and a larger window; or the same ring, and a still larger one
    kRevoke = 9,         // give them back
    kReleased = 10,      // they are given back
    kCloseRequest = 11,  // please close
    kClosing = 12,       // I disconnect once this is acknowledged
    kFarewell = 13,      // the same, and my process may end
    kPause = 14,         // send no more messages
    kResume = 15,        // send them again
    kFlush = 16,         // send me as many kNothing as the tag says, which uses up receives
};

// In PacketHeader::kind: the sender is short of buffers, or waits to hear of this very packet.
constexpr std::uint8_t kAcknowledgeNow = 0x80;

constexpr bool needs_prompt_acknowledgement(PacketKind kind) {
    return kind == PacketKind::kReleased || kind == PacketKind::kClosing || kind == PacketKind::kFarewell ||
           kind == PacketKind::kPause || kind == PacketKind::kFlush;
}

struct PacketHeader {
    Le32 seal;  // in a ring see seal.hpp; otherwise `seal_of_tag`
    Le32 sequence;
    Le32 acknowledged;  // how many packets the sender has consumed
    Le16 length;        // with this header
    std::uint8_t kind;
    std::uint8_t tag;

    [[nodiscard]] PacketKind plain_kind() const { return static_cast<PacketKind>(kind & ~kAcknowledgeNow); }
};

// A receiver gives each connection a tag, and so can tell whose packet had begun to land in a buffer. With
// its complement beside it, a tag that has landed in part in a zeroed word never reads as another.
constexpr std::uint16_t kNoConnectionTag = 0;
constexpr std::uint32_t seal_of_tag(std::uint16_t tag) { return tag | (tag ^ 0xffffU) << 16; }

// A header's length, kind and tag, as the one little-endian word that they make.
constexpr std::uint32_t description_word(PacketKind kind, std::uint8_t tag, std::size_t length) {
    return static_cast<std::uint32_t>(length) | static_cast<std::uint32_t>(kind) << 16 |
           std::uint32_t{tag} << 24;
}

struct RecordHeader {
    Le16 length;  // of the message alone
    std::uint8_t tag;
    std::array<std::uint8_t, 5> padding;
};

struct Grant {
    Le64 ring_address;
    Le32 ring_key;
    Le32 window;
};

enum class WindowOperation : std::uint8_t { kAdd = 1, kCompareSwap = 2, kWrite = 3, kRead = 4 };

struct WindowRequest {
    Le64 address;
    Le64 operand;  // for a write or a read, the length
    Le64 expected;
    WindowKey window;
};

// `data_bytes` follow the request, and no write or read may be longer than `most_bytes`.
inline bool is_well_formed(WindowOperation operation, const WindowRequest& request, std::size_t data_bytes,
                           std::size_t most_bytes) {
    if (operation == WindowOperation::kAdd || operation == WindowOperation::kCompareSwap)
        return data_bytes == 0;
    if (request.operand == 0 || request.operand > most_bytes) return false;
    if (operation == WindowOperation::kWrite) return data_bytes == request.operand;
    return operation == WindowOperation::kRead && data_bytes == 0;
}

// The transport's part of the handshake.
struct LaneGreeting {
    Le64 received;  // packets, over all connections so far
    Le64 mailbox_address;
    Le32 mailbox_key;
    std::uint8_t window;
    std::uint8_t is_paused;  // 1 stands for a kPause
    Le16 connection_tag;
};

// Each end of a queue pair has one, for the writes and reads that must not consume a receive.
struct Mailbox {
    Le64 acknowledged;  // see ack_word.hpp
    Le64 spoken;        // not 0 once the connecting side has sent; on iWARP the other must wait for that
};

static_assert(sizeof(PacketHeader) == 16 && sizeof(RecordHeader) == 8 && sizeof(Grant) == 16 &&
              sizeof(WindowRequest) == 32 && sizeof(LaneGreeting) == 24);

constexpr std::size_t kHeaderBytes = sizeof(PacketHeader);
// A packet holds 8 KiB of payload with Open MPI's header. Pieces are a whole number of MTUs.
constexpr std::size_t kPacketBytes = 8192 + 64;
constexpr std::size_t kPieceBytes = 8192;
constexpr std::size_t kMaxBodyBytes = kPacketBytes - kHeaderBytes;
constexpr std::size_t kMaxMessageBytes = 256 * 1024 + 256;
constexpr std::size_t kRingBytes = 64 * 1024;
constexpr std::uint32_t kMaxPacketsInFlight = 192;
constexpr std::size_t kMaxWindowRequestsInFlight = 64;
constexpr std::size_t kServedChunkBytes = kPieceBytes - kHeaderBytes - sizeof(WindowRequest);

constexpr std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) & ~(unit - 1); }
constexpr std::size_t record_bytes(std::size_t message) {
    return sizeof(RecordHeader) + round_up(message, 8);
}

template <class T>
T read_as(const std::byte* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

}  // namespace btl_rdma
