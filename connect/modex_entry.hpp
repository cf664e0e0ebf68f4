// What a process publishes at start-up, so that peers can connect to it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Covers the modex entry, the handshake and the transport's packets.
constexpr std::uint16_t kWireVersion = 2;

// In order of preference.
enum class ConnectorKind : std::uint8_t { kOob, kIbcm, kRdmacm };
inline constexpr std::array<ConnectorKind, 3> kConnectorKinds{ConnectorKind::kOob, ConnectorKind::kIbcm,
                                                              ConnectorKind::kRdmacm};

const char* to_string(ConnectorKind kind);  // "oob", "ibcm" or "rdmacm"

// Where a port's connectors listen. A service, the port number of a socket address, is 0 if none does.
struct ListenPorts {
    bool oob = false;
    std::uint16_t ibcm_service = 0;
    std::array<std::uint16_t, kMaxPortAddresses> rdmacm_services{};  // one for each address

    [[nodiscard]] bool offers(ConnectorKind kind) const;
    bool operator==(const ListenPorts&) const = default;
};

constexpr std::size_t kMaxSideChannels = 4;

// A TCP listener of the oob connector. It serves all ports.
struct SideChannel {
    IpAddress address;
    std::uint16_t service = 0;

    bool operator==(const SideChannel&) const = default;
};

struct ModexEntry {
    std::string host;
    std::uint64_t token = 0;
    std::vector<PortDescription> ports;
    std::vector<std::uint8_t> transport;    // opaque here; at most 255 bytes
    std::vector<ListenPorts> listen_ports;  // one for each of `ports`
    std::vector<SideChannel> side_channels;
};

// "rdmacm", or "oob, ibcm"; empty if the port has no listener.
std::string connector_names(const ListenPorts& listening);

std::vector<std::uint8_t> encode(const ModexEntry& modex);
// Throws Error. For another wire version, the text names both hosts and both versions.
ModexEntry decode_modex(std::span<const std::uint8_t> bytes, const std::string& local_host);

}  // namespace btl_rdma
