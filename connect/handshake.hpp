// The request, reply and reject that every connector carries.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "connect/connection.hpp"
#include "connect/modex_entry.hpp"

namespace btl_rdma::cpc {

// The most private data that an RDMA CM request carries on InfiniBand and RoCE.
constexpr std::size_t kHandshakeBytes = 56;
using HandshakeBytes = std::array<std::uint8_t, kHandshakeBytes>;

struct Handshake {
    enum class Kind : std::uint8_t { kRequest = 1, kReply = 2, kReject = 3 };
    enum class Reason : std::uint8_t {
        kNone = 0,
        kWrongVersion = 1,
        kWrongToken = 2,
        kCrossed = 3,  // a newer request is on its way in the other direction
        kStale = 4,    // ask again with an epoch above the reject's
        kBusy = 5,     // no queue pair to be had just now
        kPrivateDataRefused = 6,
        kPortDown = 7,
    };

    // In a handshake of another wire version, only `version`, `kind` and `reason` can be read.
    std::uint16_t version = kWireVersion;
    Kind kind = Kind::kRequest;
    Reason reason = Reason::kNone;
    // In a request, the acceptor's token. In an answer, its answer token; or 0 if the request was a
    // stranger's.
    std::uint64_t token = 0;
    PeerName sender;
    std::uint32_t epoch = 0;
    std::uint16_t slot = 0;
    // The sender's port and device, as indices into its modex entry.
    std::uint8_t port = 0;
    std::uint8_t device = 0;
    // A request offers an MTU, a read depth and a speed. The reply has the values that both ends use.
    ibv_mtu mtu = IBV_MTU_256;
    std::uint8_t read_depth = 0;
    std::uint8_t speed = 0;  // as `encode_speed` gives it
    PrivateData private_data{};

    bool operator==(const Handshake&) const = default;
};

// Eight times the binary logarithm of a speed in Mbit/s, and the reverse.
std::uint8_t encode_speed(std::uint32_t megabits_per_second);
std::uint32_t decode_speed(std::uint8_t speed);

HandshakeBytes encode(const Handshake& handshake);
// Returns nothing if the bytes are malformed. Ignores the padding that connection managers append.
std::optional<Handshake> parse_handshake(std::span<const std::uint8_t> bytes);

}  // namespace btl_rdma::cpc
