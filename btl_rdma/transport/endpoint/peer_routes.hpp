#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "btl_rdma/fabric/pairing.hpp"
#include "connect/modex_entry.hpp"

namespace btl_rdma {

// The transport's part of a modex entry says how everybody must do atomics on that process's memory. It is
// the index of the one device that does them, or empty if they are emulated.
using AtomicsDevice = std::optional<std::uint8_t>;

// How to reach a peer: its modex entry, and the pairs of ports that join it to this process.
struct PeerRoutes {
    std::shared_ptr<const ModexEntry> modex;
    std::vector<Route> routes;

    [[nodiscard]] bool has_several_rails() const { return routes.size() > 1 && routes[1].is_rail; }
    [[nodiscard]] AtomicsDevice atomics_device() const {
        return modex->transport.empty() ? AtomicsDevice() : modex->transport.front();
    }
};

}  // namespace btl_rdma
