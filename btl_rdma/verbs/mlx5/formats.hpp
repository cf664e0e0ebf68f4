// The entries of a ConnectX's queues, as the adapter reads and writes them. All fields are big-endian.
#pragma once

#include <endian.h>
#include <linux/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace btl_rdma::mlx5 {

// A send WQE (work-queue entry) is a run of segments, and takes whole blocks of the queue.
constexpr std::size_t kSegmentBytes = 16;
constexpr std::size_t kBlockBytes = 64;
constexpr std::size_t kMostWqeBytes = 4 * kBlockBytes;  // of those that the plugin posts

enum class Opcode : std::uint8_t {
    kWrite = 0x08,
    kSend = 0x0a,
    kRead = 0x10,
    kCompareSwap = 0x11,
    kFetchAdd = 0x12,
};

struct ControlSegment {
    static constexpr std::uint8_t kSolicited = 1 << 1;
    static constexpr std::uint8_t kSignaled = 1 << 3;

    std::uint8_t modifier;
    [[gnu::packed]] __be16 index;
    Opcode opcode;
    std::array<std::uint8_t, 3> qp_number;
    std::uint8_t segments;
    std::array<std::uint8_t, 3> unused;
    std::uint8_t flags;
    __be32 immediate;
};

struct AddressSegment {
    __be64 address;
    __be32 rkey;
    __be32 reserved;
};

struct AtomicSegment {
    __be64 swap_or_add;
    __be64 compare;
};

struct DataSegment {
    __be32 length;
    __be32 lkey;
    __be64 address;

    static DataSegment of(std::uint64_t address, std::uint32_t length, std::uint32_t lkey) {
        return {htobe32(length), htobe32(lkey), htobe64(address)};
    }
};

// In place of a DataSegment, the bytes themselves follow a length with this bit.
constexpr std::uint32_t kInlineBit = 1U << 31;
constexpr std::size_t kInlineHeaderBytes = sizeof(__be32);

// The WQEs of an SRQ form a list.
struct SrqWqe {
    __be16 reserved;
    __be16 next;
    std::array<std::uint8_t, 12> signature;
    DataSegment data;
};

// A queue pair's doorbell record, which says how much has been posted.
struct QpRecord {
    __be32 receives;
    __be16 reserved;
    __be16 send_blocks;
};

struct CqRecord {
    __be32 consumed;
    __be32 arm;
};

// A completion-queue entry. One of 128 bytes ends with this.
struct Cqe {
    enum class Kind : std::uint8_t {
        kSend = 0,
        kReceivedWriteWithImmediate = 1,
        kReceived = 2,
        kReceivedWithImmediate = 3,
        kReceivedWithInvalidate = 4,
        kSendError = 13,
        kReceiveError = 14,
        kInvalid = 15,
    };
    // The adapter flips this bit on each pass through the queue.
    static constexpr std::uint8_t kOwner = 1;
    // A short message is not in its buffer, but at the start of this entry, or in the 64 bytes before it.
    static constexpr std::uint8_t kScatteredHere = 4;
    static constexpr std::uint8_t kScatteredBefore = 8;
    static constexpr std::uint32_t kQpNumberBits = 0xffffff;

    std::array<std::uint8_t, 44> unread;
    __be32 bytes;
    std::array<std::uint8_t, 7> also_unread;
    std::uint8_t syndrome;
    __be32 opcode_and_qp_number;
    __be16 wqe_index;
    std::uint8_t signature;
    std::uint8_t kind_and_owner;

    [[nodiscard]] Kind kind() const { return static_cast<Kind>(kind_and_owner >> 4); }
    [[nodiscard]] bool is_send() const { return kind() == Kind::kSend || kind() == Kind::kSendError; }
    [[nodiscard]] bool is_scattered() const {
        return (kind_and_owner & (kScatteredHere | kScatteredBefore)) != 0;
    }
    [[nodiscard]] std::uint32_t qp_number() const { return be32toh(opcode_and_qp_number) & kQpNumberBits; }
};

static_assert(sizeof(ControlSegment) == kSegmentBytes && sizeof(AddressSegment) == kSegmentBytes &&
              sizeof(AtomicSegment) == kSegmentBytes && sizeof(DataSegment) == kSegmentBytes);
static_assert(sizeof(SrqWqe) == 32 && sizeof(Cqe) == 64);

}  // namespace btl_rdma::mlx5
