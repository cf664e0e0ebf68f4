// What a process publishes at start-up, so that peers can connect to it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Covers the card, the handshake and the transport's packets.
constexpr std::uint16_t kWireVersion = 1;

struct Card {
    std::string host;
    std::uint64_t token = 0;
    std::vector<PortDescription> ports;
    std::vector<std::uint8_t> transport;  // opaque here; at most 255 bytes
    // CONNECT: add each port's connectors and their contact data.
};

std::vector<std::uint8_t> encode(const Card& card);
// Throws Error. For another wire version, the text names both hosts and both versions.
Card decode_card(std::span<const std::uint8_t> bytes, const std::string& local_host);

}  // namespace btl_rdma
