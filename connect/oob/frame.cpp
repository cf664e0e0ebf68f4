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
    Le32 psn;
    Gid gid;
    Le16 lid;
    std::uint8_t target_port;
    std::uint8_t target_address;
    std::uint8_t service_level;
    std::uint8_t rate;
    std::uint8_t closes_socket;
    std::uint8_t requires_grh;
};
static_assert(sizeof(Layout) == kFrameBytes);

}  // namespace

FrameBytes encode(const Frame& frame) {
    return std::bit_cast<FrameBytes>(Layout{
        kMagic, encode(frame.handshake), frame.queue_pair, frame.psn, frame.gid, frame.lid, frame.target_port,
        frame.target_address, frame.service_level, frame.rate, frame.closes_socket, frame.requires_grh});
}

std::optional<Frame> parse_frame(std::span<const std::uint8_t> bytes) {
    Layout wire{};
    if (bytes.size() != sizeof wire) return std::nullopt;
    std::memcpy(&wire, bytes.data(), sizeof wire);
    const std::optional<Handshake> handshake = parse_handshake(wire.handshake);
    if (wire.magic != kMagic || !handshake || wire.queue_pair > kLargest24Bits || wire.psn > kLargest24Bits)
        return std::nullopt;
    if (wire.target_port >= kMaxPorts || wire.target_address >= kMaxPortAddresses) return std::nullopt;
    if (wire.service_level > kLargestServiceLevel || wire.rate > kLargestRate || wire.closes_socket > 1 ||
        wire.requires_grh > 1)
        return std::nullopt;
    return Frame{wire.target_port,
                 wire.target_address,
                 wire.service_level,
                 wire.rate,
                 wire.queue_pair,
                 wire.psn,
                 wire.lid,
                 wire.gid,
                 wire.closes_socket != 0,
                 wire.requires_grh != 0,
                 *handshake};
}

}  // namespace btl_rdma::cpc
