// What crosses the oob connector's TCP connection: a frame each way, then one byte with which the initiator
// confirms.
#pragma once

#include "connect/handshake.hpp"

namespace btl_rdma::cpc {

constexpr std::size_t kFrameBytes = 92;
using FrameBytes = std::array<std::uint8_t, kFrameBytes>;
constexpr std::uint8_t kConfirmation = 0x01;

struct Frame {
    // In a request: the port and address to connect to, as indices into the acceptor's modex entry, and the
    // service level and rate of the path.
    std::uint8_t target_port = 0;
    std::uint8_t target_address = 0;
    std::uint8_t service_level = 0;
    std::uint8_t rate = 0;
    // The sender's queue pair.
    std::uint32_t queue_pair = 0;
    std::uint32_t psn = 0;
    std::uint16_t lid = 0;
    Gid gid{};
    // The sender is short of descriptors. The socket closes after the handshake, and that is no disconnect.
    bool closes_socket = false;
    bool requires_grh = false;  // the sender's port does, so both ends must send one
    Handshake handshake;

    bool operator==(const Frame&) const = default;
};

// Queue-pair numbers and packet sequence numbers have 24 bits.
constexpr std::uint32_t kLargest24Bits = 0xffffff;

FrameBytes encode(const Frame& frame);
// Returns nothing if the bytes are malformed, or are not kFrameBytes long.
std::optional<Frame> parse_frame(std::span<const std::uint8_t> bytes);

}  // namespace btl_rdma::cpc
