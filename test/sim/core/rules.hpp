// The rules that the fabric enforces.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace btl_rdma::sim {

enum class Rule : uint8_t {
    kTransition,
    kAttributeMask,
    kAttributeValue,
    kPostState,
    kOpcode,
    kScatterCount,
    kInlineSize,
    kLateFlags,
    kSendQueueDepth,
    kReceiveQueueDepth,
    kCqOverrun,
    kLocalKey,
    kLocalBounds,
    kLocalAccess,
    kRemoteKey,
    kRemoteBounds,
    kRemoteAccess,
    kQpAccess,
    kRegistrationAccess,
    kUnmappedMemory,
    kReceiveLength,
    kReceiverNotReady,
    kAtomicAlignment,
    kReadDepth,
    kSequenceNumber,
    kPathMtu,
    kPartition,
    kServiceLevel,
    kForeignObject,
    kObjectInUse,
    kUnackedEvents,
    kIwarpManualRts,
    kIwarpReadSink,
    kIwarpOverrun,
    kIwarpFirstSend,
    kIwarpQueuedRead,
    kCmState,
    kCmPrivateData,
    kCmReservedBytes,
    kCmOption,
    kMadFormat,
    // Only a ConnectX has the rest.
    kWqeFormat,
    kMissingDoorbell,
    kEarlyDoorbell,
    kStrayDoorbell,
    kBlueFlameCopy,
    kCqOwnership,
};

constexpr auto kRuleNames = std::to_array<const char*>({
    "transition",
    "attribute-mask",
    "attribute-value",
    "post-state",
    "opcode",
    "scatter-count",
    "inline-size",
    "late-flags",
    "send-queue-depth",
    "receive-queue-depth",
    "cq-overrun",
    "local-key",
    "local-bounds",
    "local-access",
    "remote-key",
    "remote-bounds",
    "remote-access",
    "qp-access",
    "registration-access",
    "unmapped-memory",
    "receive-length",
    "receiver-not-ready",
    "atomic-alignment",
    "read-depth",
    "sequence-number",
    "path-mtu",
    "partition",
    "service-level",
    "foreign-object",
    "object-in-use",
    "unacked-events",
    "iwarp-manual-rts",
    "iwarp-read-sink",
    "iwarp-overrun",
    "iwarp-first-send",
    "iwarp-queued-read",
    "cm-state",
    "cm-private-data",
    "cm-reserved-bytes",
    "cm-option",
    "mad-format",
    "wqe-format",
    "missing-doorbell",
    "early-doorbell",
    "stray-doorbell",
    "blueflame-copy",
    "cq-ownership",
});
static_assert(kRuleNames.size() == static_cast<size_t>(Rule::kCqOwnership) + 1);

// Names the rule on stderr and in the run's log, and fails the run. Returns EINVAL, the usual answer.
[[gnu::format(printf, 2, 3)]] int broken(Rule rule, const char* format, ...);

// With --verbose, explains something that is legal but may surprise.
[[gnu::format(printf, 1, 2)]] void trace(const char* format, ...);

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

}  // namespace btl_rdma::sim
