#pragma once

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/settings.hpp"

namespace btl_rdma {

struct Settings {
    DiscoverySettings discovery;
    MemorySettings memory;
    TransportSettings transport;
};

// The module must have its defaults by then.
void register_parameters();
// Throws ParameterError.
Settings read_parameters();
// Whether nobody has set btl_rdma_NAME.
bool has_default_value(const char* name);

}  // namespace btl_rdma
