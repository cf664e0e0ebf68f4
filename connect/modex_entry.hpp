// The modex entry: what a process publishes through Open MPI's modex at start-up, so that peers can connect
// to it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// The version of the modex entry, of the handshake and of all that the transport sends.
constexpr std::uint16_t kWireVersion = 7;

// The connectors, in order of preference.
enum class ConnectorKind : std::uint8_t { kOob, kIbcm, kRdmacm };
inline constexpr std::array<ConnectorKind, 3> kConnectorKinds{ConnectorKind::kOob, ConnectorKind::kIbcm,
                                                              ConnectorKind::kRdmacm};

const char* to_string(ConnectorKind kind);  // "oob", "ibcm" or "rdmacm"

// Where the connectors of one RDMA port listen. A port number is 0 if that connector does not listen.
struct ListenPorts {
    bool oob = false;
    bool oob_repairs = false;  // oob makes no first connection on the port, but stands in afterwards
    std::uint16_t ibcm_port = 0;
    std::array<std::uint16_t, kMaxPortAddresses> rdmacm_ports{};  // one for each address

    [[nodiscard]] bool offers(ConnectorKind kind) const;
    bool operator==(const ListenPorts&) const = default;
};

constexpr std::size_t kMaxSideChannels = 4;

// A TCP listener of the oob connector. It serves all RDMA ports of the process.
struct SideChannel {
    IpAddress address;
    std::uint16_t port_number = 0;

    bool operator==(const SideChannel&) const = default;
};

struct ModexEntry {
    std::string host;
    // Random numbers. A request must bring `token`, which keeps out other jobs and stray connections. The
    // answer brings `answer_token`, which a stranger that got the request cannot know.
    std::uint64_t token = 0;
    std::uint64_t answer_token = 0;
    std::vector<PortDescription> ports;
    std::vector<std::uint8_t> transport;    // the transport's own bytes, at most 255
    std::vector<ListenPorts> listen_ports;  // one for each of `ports`
    std::vector<SideChannel> side_channels;
};

// The connectors that listen on a port, as in "oob, ibcm"; empty if none does.
std::string connector_names(const ListenPorts& listening);

std::vector<std::uint8_t> encode(const ModexEntry& modex);
// Throws Error if the bytes are malformed. For another wire version, the text names both hosts and both
// versions.
ModexEntry decode_modex(std::span<const std::uint8_t> bytes, const std::string& local_host);

}  // namespace btl_rdma
