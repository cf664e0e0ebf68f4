// The plugin's counters by name, for MPI_T and for the report.
#pragma once

#include <span>

#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {

struct Variable {
    const char* name;
    const char* help;
    std::uint64_t (*read)(const PluginCounters&);
    int kind = MCA_BASE_PVAR_CLASS_COUNTER;
};

struct RailVariable {
    const char* name;
    const char* help;
    std::uint64_t PortCounters::*member;
};

std::span<const Variable> variables();
std::span<const RailVariable> rail_variables();

void register_variables();
// As btl_rdma_rail0_NAME and so on, once the ports are known.
void register_rail_variables(const Fabric& fabric);

}  // namespace btl_rdma
