#include "connect/handshake.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "btl_rdma/base/little_endian.hpp"

namespace btl_rdma::cpc {
namespace {

// The first bytes of a handshake, which are the same in every wire version.
struct Preamble {
    Le16 zero;  // with AF_IB, the kernel takes these bytes for the start of an IP header
    Le16 version;
    std::uint8_t kind;
    std::uint8_t reason;
};

struct Layout {
    Preamble preamble;
    Le16 slot;
    Le64 token;
    Le32 job;
    Le32 rank;
    Le32 epoch;
    std::uint8_t port_and_device;  // the lower and the upper four bits
    std::uint8_t speed;
    std::uint8_t mtu;
    std::uint8_t read_depth;
    PrivateData private_data;
};
static_assert(sizeof(Layout) == kHandshakeBytes && kMaxPorts == 16);

}  // namespace

std::uint8_t encode_speed(std::uint32_t megabits_per_second) {
    return static_cast<std::uint8_t>(std::clamp(std::round(8 * std::log2(megabits_per_second)), 0.0, 255.0));
}

std::uint32_t decode_speed(std::uint8_t speed) { return static_cast<std::uint32_t>(std::exp2(speed / 8.0)); }

HandshakeBytes encode(const Handshake& handshake) {
    return std::bit_cast<HandshakeBytes>(Layout{
        .preamble = {0, handshake.version, static_cast<std::uint8_t>(handshake.kind),
                     static_cast<std::uint8_t>(handshake.reason)},
        .slot = handshake.slot,
        .token = handshake.token,
        .job = handshake.sender.job,
        .rank = handshake.sender.rank,
        .epoch = handshake.epoch,
        .port_and_device = static_cast<std::uint8_t>(handshake.port | handshake.device << 4),
        .speed = handshake.speed,
        .mtu = static_cast<std::uint8_t>(handshake.mtu),
        .read_depth = handshake.read_depth,
        .private_data = handshake.private_data,
    });
}

std::optional<Handshake> parse_handshake(std::span<const std::uint8_t> bytes) {
    using Kind = Handshake::Kind;
    using Reason = Handshake::Reason;
    if (bytes.size() < sizeof(Preamble)) return std::nullopt;
    Layout wire{};
    std::memcpy(&wire, bytes.data(), std::min(bytes.size(), sizeof wire));

    Handshake handshake;
    handshake.version = wire.preamble.version;
    handshake.kind = static_cast<Kind>(wire.preamble.kind);
    handshake.reason = static_cast<Reason>(wire.preamble.reason);
    if (wire.preamble.zero != 0 || handshake.kind < Kind::kRequest || handshake.kind > Kind::kReject)
        return std::nullopt;
    if (handshake.version != kWireVersion) return handshake;

    if (bytes.size() < sizeof wire || handshake.reason > Reason::kPortDown) return std::nullopt;
    if ((handshake.kind == Kind::kReject) == (handshake.reason == Reason::kNone)) return std::nullopt;
    handshake.port = wire.port_and_device & 0xf;
    handshake.device = wire.port_and_device >> 4;
    if (handshake.device >= kMaxDevices) return std::nullopt;
    if (wire.mtu < IBV_MTU_256 || wire.mtu > IBV_MTU_4096) return std::nullopt;
    handshake.token = wire.token;
    handshake.sender = {wire.job, wire.rank};
    handshake.epoch = wire.epoch;
    handshake.slot = wire.slot;
    handshake.speed = wire.speed;
    handshake.mtu = static_cast<ibv_mtu>(wire.mtu);
    handshake.read_depth = wire.read_depth;
    handshake.private_data = wire.private_data;
    return handshake;
}

}  // namespace btl_rdma::cpc
