// Only for a build with hwloc.
#pragma once

#include <hwloc.h>

#include <initializer_list>

#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

using Topology = Owner<hwloc_topology, hwloc_topology_destroy>;

// Loads the sockets, the NUMA nodes and the objects of the `further` types. Null if that fails.
inline Topology load_topology(std::initializer_list<hwloc_obj_type_t> further = {}) {
    hwloc_topology* topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) return nullptr;
    Topology owner(topology);
    // Caches and cores are most of the cost of loading, and the x86 back end visits every CPU.
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    // Without its group, each NUMA node of a socket would be given all of that socket's processors.
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    for (const hwloc_obj_type_t type : further)
        hwloc_topology_set_type_filter(topology, type, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x00020100
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
    return hwloc_topology_load(topology) == 0 ? std::move(owner) : nullptr;
}

}  // namespace btl_rdma
