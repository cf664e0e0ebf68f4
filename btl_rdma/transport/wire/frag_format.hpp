// A frag is the unit that two endpoints number, acknowledge and resend. docs/wire-format.md describes these
// layouts, and any change to them raises kWireVersion.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/base/little_endian.hpp"
#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma {

enum class FragKind : std::uint8_t {
    kMessage = 1,
    kBatch = 2,    // several messages, each behind a RecordHeader
    kSegment = 3,  // part of a message that is larger than a frag; its tag is 0 or kAlignedCut
    kLastSegment = 4,
    kWindowRequest = 5,  // its tag is a WindowOperation; a write's bytes follow the request
    kWindowReply = 6,    // its tag is a Refusal; its body is an atomic's old value, or a read's bytes
    // The kinds below concern one connection, and are resent on the next as kNothing.
    kNothing = 7,
    kGrant = 8,          // lends a ring and more credits; or, for the same ring, still more credits
    kRevoke = 9,         // asks for the ring and those credits back
    kReleased = 10,      // gives them back
    kCloseRequest = 11,  // asks the peer to close the connection
    kClosing = 12,       // the sender disconnects once this is acknowledged
    kFarewell = 13,      // as kClosing, and the sender's process may end
    kPause = 14,         // asks the peer to send no more messages
    kResume = 15,        // lets it send messages again
    kFlush = 16,         // asks for as many kNothing as the tag says, which uses up receive buffers
    kWantKeys = 17,      // asks that messages be registered also on the device that the tag names
};

// A bit in FragHeader::kind: the sender is short of buffers, or waits to hear of this very frag.
constexpr std::uint8_t kAcknowledgeNow = 0x80;

// The segment ends a multiple of kCutAlignment into a payload that is contiguous at its sender. The message
// may then be delivered in pieces, since the cut splits no number in an array.
constexpr std::uint8_t kAlignedCut = 1;
constexpr std::size_t kCutAlignment = 32;

constexpr bool needs_prompt_acknowledgement(FragKind kind) {
    return kind == FragKind::kReleased || kind == FragKind::kClosing || kind == FragKind::kFarewell ||
           kind == FragKind::kPause || kind == FragKind::kFlush;
}

struct FragHeader {
    Le32 seal;  // in a ring, as seal.hpp defines it; otherwise `seal_of_tag`
    Le32 sequence;
    Le32 acknowledged;  // how many frags the sender has consumed
    Le16 length;        // with this header
    std::uint8_t kind;
    std::uint8_t tag;

    [[nodiscard]] FragKind plain_kind() const { return static_cast<FragKind>(kind & ~kAcknowledgeNow); }
    void describe(FragKind frag_kind, std::uint8_t frag_tag, std::size_t frag_length) {
        length = static_cast<std::uint16_t>(frag_length);
        kind = static_cast<std::uint8_t>(frag_kind);
        tag = frag_tag;
    }
};

// A receiver gives each connection a tag, and so can tell whose frag had begun to land in a buffer. With its
// complement beside it, a tag that has landed in part in a zeroed word never reads as another.
constexpr std::uint16_t kNoConnectionTag = 0;
constexpr std::uint32_t seal_of_tag(std::uint16_t tag) { return tag | (tag ^ 0xffffU) << 16; }

// Leads each message in a kBatch.
struct RecordHeader {
    Le16 length;  // of the message alone
    std::uint8_t tag;
    std::array<std::uint8_t, 5> padding;
};

constexpr std::size_t record_bytes(std::size_t message) {
    return sizeof(RecordHeader) + round_up(message, 8);
}

// The body of a kGrant.
struct Grant {
    Le64 ring_address;
    Le32 ring_rkey;
    Le32 credits;
};

static_assert(sizeof(FragHeader) == 16 && sizeof(RecordHeader) == 8 && sizeof(Grant) == 16);

constexpr std::size_t kHeaderBytes = sizeof(FragHeader);
// A frag holds 8 KiB of payload with Open MPI's header.
constexpr std::size_t kFragBytes = 8192 + 64;
// A frag of this size is a whole number of MTUs.
constexpr std::size_t kSegmentBytes = 8192;
constexpr std::size_t kMaxBodyBytes = kFragBytes - kHeaderBytes;
constexpr std::size_t kMaxMessageBytes = 256 * 1024 + 256;
constexpr std::size_t kRingBytes = 64 * 1024;
constexpr std::uint32_t kMaxFragsInFlight = 192;
// The body of a kWindowRequest begins with a WindowRequest, which has so many bytes.
constexpr std::size_t kWindowRequestBytes = 32;

}  // namespace btl_rdma
