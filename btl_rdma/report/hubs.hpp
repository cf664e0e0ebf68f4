// Finds the nodes that the edges of a graph have in common. A bad port breaks its connections with many
// peers, while each of those peers loses only its connections with that port.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace btl_rdma::report {

using Edge = std::pair<std::size_t, std::size_t>;

// The nodes are numbered from 0 to `nodes` - 1. Returns groups of nodes that stand out together, the clearest
// first. Where no node stands out, as in a single edge, a ring or a full mesh, the edges are left without a
// hub.
std::vector<std::vector<std::size_t>> find_hubs(std::size_t nodes, const std::vector<Edge>& edges);

}  // namespace btl_rdma::report
