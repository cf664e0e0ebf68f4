#include "btl_rdma/fabric/host/locality.hpp"

#include "btl_rdma_config.h"

#if BTL_RDMA_HAVE_HWLOC
#include <algorithm>

#include "btl_rdma/fabric/host/topology.hpp"

namespace btl_rdma {
namespace {

bool runs_on(const cpu_set_t& cpus, const hwloc_obj* object) {
    if (object == nullptr) return false;
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0 && cpu < CPU_SETSIZE;
         cpu = hwloc_bitmap_next(object->cpuset, cpu)) {
        if (CPU_ISSET(cpu, &cpus)) return true;
    }
    return false;
}

bool spans_nodes(std::span<const int> numa_nodes) {
    int highest = -1;
    for (const int node : numa_nodes) highest = std::max(highest, node);
    return std::any_of(numa_nodes.begin(), numa_nodes.end(),
                       [&](int node) { return node >= 0 && node != highest; });
}

}  // namespace

std::vector<std::uint8_t> distances_from(const cpu_set_t& cpus, hwloc_topology* topology,
                                         std::span<const int> numa_nodes) {
    std::vector<std::uint8_t> distances;
    for (const int number : numa_nodes) {
        hwloc_obj* node = number < 0 ? nullptr : hwloc_get_numanode_obj_by_os_index(topology, number);
        if (runs_on(cpus, node)) {
            distances.push_back(0);
        } else if (number < 0 || (node != nullptr && runs_on(cpus, hwloc_get_ancestor_obj_by_type(
                                                                       topology, HWLOC_OBJ_PACKAGE, node)))) {
            distances.push_back(1);
        } else {
            distances.push_back(2);
        }
    }
    return distances;
}

std::vector<std::uint8_t> distances_from_here(std::span<const int> numa_nodes) {
    std::vector<std::uint8_t> equal(numa_nodes.size());
    cpu_set_t cpus;
    if (!spans_nodes(numa_nodes) || sched_getaffinity(0, sizeof cpus, &cpus) != 0) return equal;
    const Topology topology = load_topology();
    return topology ? distances_from(cpus, topology.get(), numa_nodes) : equal;
}

}  // namespace btl_rdma

#else

std::vector<std::uint8_t> btl_rdma::distances_from_here(std::span<const int> numa_nodes) {
    return std::vector<std::uint8_t>(numa_nodes.size());
}

#endif
