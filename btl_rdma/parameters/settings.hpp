// From the parameters to the settings of each layer, for the plugin and the tools alike.
#pragma once

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/parameters/values.hpp"
#include "btl_rdma/transport/worker/settings.hpp"

namespace btl_rdma {

struct Settings {
    DiscoverySettings discovery;
    MemorySettings memory;
    TransportSettings transport;
};

// Throws Error if a value was refused, or does not go with the others.
Settings make_settings(const ParameterValues& values);

}  // namespace btl_rdma
