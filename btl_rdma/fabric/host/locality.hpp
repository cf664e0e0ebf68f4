// How far devices are from this process: 0 on a NUMA node where it may run, 1 in the same package or
// of unknown place, 2 elsewhere.
#pragma once

#include <sched.h>

#include <cstdint>
#include <span>
#include <vector>

struct hwloc_topology;

namespace btl_rdma {

// One distance for each of `numa_nodes`, where -1 is unknown. Loads the topology only if the nodes differ.
std::vector<std::uint8_t> distances_from_here(std::span<const int> numa_nodes);

// The distances from the given CPUs in the given topology. This exists only in a build with hwloc.
std::vector<std::uint8_t> distances_from(const cpu_set_t& cpus, hwloc_topology* topology,
                                         std::span<const int> numa_nodes);

}  // namespace btl_rdma
