#include "connect/oob/frame.hpp"

#include <bit>
#include <cstring>

#include "btl_rdma/base/little_endian.hpp"

namespace btl_rdma::cpc {
namespace {

constexpr std::array<char, 4> kMagic{'r', 'd', 'm', 'a'};
constexpr std::uint8_t kLargestServiceLevel = 15;
constexpr std::uint8_t kLargestRate = 63;

struct Layout {
    std::array<char, 4> magic;
    HandshakeBytes handshake;
    Le32 queue_pair;
    Le32 sequence;
    Gid gid;
    Le16 lid;
    std::uint8_t target_port;
    std::uint8_t target_address;
    std::uint8_t service_level;
    std::uint8_t rate;
    Le16 hangs_up;
};
static_assert(sizeof(Layout) == kFrameBytes);

}  // namespace

FrameBytes encode(const Frame& frame) {
    return std::bit_cast<FrameBytes>(Layout{kMagic, encode(frame.handshake), frame.queue_pair, frame.sequence,
                                            frame.gid, frame.lid, frame.target_port, frame.target_address,
                                            frame.service_level, frame.rate, frame.hangs_up});
}

std::optional<Frame> parse_frame(std::span<const std::uint8_t> bytes) {
    Layout wire{};
    if (bytes.size() != sizeof wire) return std::nullopt;
    std::memcpy(&wire, bytes.data(), sizeof wire);
    const std::optional<Handshake> handshake = parse_handshake(wire.handshake);
    if (wire.magic != kMagic || !handshake || wire.queue_pair > kLargest24Bits ||
        wire.sequence > kLargest24Bits)
        return std::nullopt;
    if (wire.target_port >= kMaxPorts || wire.target_address >= kMaxPortAddresses) return std::nullopt;
    if (wire.service_level > kLargestServiceLevel || wire.rate > kLargestRate || wire.hangs_up > 1)
        return std::nullopt;
    return Frame{wire.target_port,   wire.target_address, wire.service_level, wire.rate,
                 wire.queue_pair,    wire.sequence,       wire.lid,           wire.gid,
                 wire.hangs_up != 0, *handshake};
}

}  // namespace btl_rdma::cpc
