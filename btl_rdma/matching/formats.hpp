// The messages that two matching engines exchange. docs/wire-format.md describes these layouts, and any
// change to them raises kWireVersion.
#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/base/little_endian.hpp"

namespace btl_rdma::matching {

// A message's tag in the transport or in a BTL. Open MPI keeps these for a PML, and ob1 uses none of them.
enum class Kind : std::uint8_t {
    // These three are matched, and begin with an Envelope.
    kEager = 0x60,        // the payload follows
    kSynchronous = 0x61,  // the send's handle follows, and then the payload
    kRequest = 0x62,      // a RequestHead follows, and then the keys of its offer
    kNamed = 0x63,        // a NamedHead, and then one of those three or an introduction
    kPull = 0x64,         // the receiver asks for the bytes that it lacks
    kOffer = 0x65,        // the sender answers with a part to read: an OfferHead, and then its keys
    kData = 0x66,         // or with the bytes themselves, behind a DataHead
    kDone = 0x67,         // the receiver needs nothing more of a send
    kThrottle = 0x68,
};
constexpr auto kEagerTag = static_cast<std::uint8_t>(Kind::kEager);
constexpr std::uint8_t kFirstTag = kEagerTag;
constexpr auto kLastTag = static_cast<std::uint8_t>(Kind::kThrottle);
constexpr bool is_matching_tag(std::uint8_t tag) { return tag >= kFirstTag && tag <= kLastTag; }

struct Envelope {
    Le32 source;  // the sender's rank in the communicator
    Le32 tag;
    Le32 context;   // the receiver's number for the communicator
    Le32 sequence;  // counts the messages from that rank to this one in it
};

// A part of the sender's buffer that the receiver may read, if it reaches the sender by the same route.
struct OfferedPart {
    Le64 address;
    Le64 length;  // 0 if nothing is offered
    Le32 route;
};

struct RequestHead {
    Le64 send;
    Le64 length;
    OfferedPart part;  // from the start of the message
};

// For a communicator whose number differs from rank to rank, until the receiver has told its own.
struct NamedHead {
    Le64 name_high;
    Le64 name_low;
    Le32 context;  // the sender's number for it
    Le32 kind;     // of what follows; kNamed for an introduction, which is a bare Envelope
};

struct Pull {
    Le64 send;
    Le64 receive;
    Le64 offset;
    Le64 end;
    Le32 wants_offer;
};

struct OfferHead {
    Le64 receive;
    OfferedPart part;  // from the offset of the Pull
};

struct DataHead {
    Le64 receive;
    Le64 offset;
};

struct Done {
    Le64 send;
    Le32 is_refused;  // the communicator has been revoked
};

// While the highest generation that a process has sent is odd, it wants no payload before a match.
struct Throttle {
    Le64 process;
    Le64 generation;
};

// As many bytes as Open MPI allows the handle of a registration.
constexpr std::size_t kMostKeyBytes = 256;

static_assert(sizeof(Envelope) == 16 && sizeof(RequestHead) == 36 && sizeof(NamedHead) == 24 &&
              sizeof(Pull) == 36 && sizeof(OfferHead) == 28 && sizeof(DataHead) == 16 && sizeof(Done) == 12 &&
              sizeof(Throttle) == 16);

}  // namespace btl_rdma::matching
