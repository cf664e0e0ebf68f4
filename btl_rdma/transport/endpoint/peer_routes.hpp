#pragma once

#include <memory>
#include <vector>

#include "btl_rdma/fabric/pairing.hpp"
#include "connect/modex_entry.hpp"

namespace btl_rdma {

// The transport's part of a modex entry is one byte: how everybody must do atomics on that process's memory.
enum class AtomicsMode : std::uint8_t { kEmulated = 0, kByDevice = 1 };

// How to reach a peer: its modex entry, and the pairs of ports that join it to this process.
struct PeerRoutes {
    std::shared_ptr<const ModexEntry> modex;
    std::vector<Route> routes;

    [[nodiscard]] bool has_several_rails() const { return routes.size() > 1 && routes[1].is_rail; }
    [[nodiscard]] bool wants_device_atomics() const {
        return !modex->transport.empty() &&
               modex->transport[0] == static_cast<std::uint8_t>(AtomicsMode::kByDevice);
    }
};

}  // namespace btl_rdma
