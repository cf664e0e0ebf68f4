#include "btl_rdma/report/hubs.hpp"

#include <algorithm>
#include <set>

namespace btl_rdma::report {
namespace {

using Nodes = std::vector<std::size_t>;

class Graph {
  public:
    Graph(std::size_t nodes, const std::vector<Edge>& edges) : neighbours_(nodes) {
        for (const auto& [one, other] : edges) {
            if (one == other) continue;
            neighbours_[one].insert(other);
            neighbours_[other].insert(one);
        }
    }

    // Takes the hubs of each connected part out of the graph, and says whether there were any.
    bool take_hubs(std::vector<Nodes>& groups) {
        const std::size_t before = groups.size();
        std::vector<bool> is_seen(neighbours_.size());
        for (std::size_t node = 0; node < neighbours_.size(); ++node) {
            if (is_seen[node] || degree(node) == 0) continue;
            const Nodes part = part_with(node, is_seen);
            Nodes hubs = busiest(part);
            if (hubs.empty()) hubs = beside_leaves(part);
            if (hubs.empty()) continue;
            for (const std::size_t hub : hubs)
                for (const std::size_t other : std::exchange(neighbours_[hub], {}))
                    neighbours_[other].erase(hub);
            groups.push_back(std::move(hubs));
        }
        return groups.size() > before;
    }

  private:
    [[nodiscard]] std::size_t degree(std::size_t node) const { return neighbours_[node].size(); }

    // The nodes that are connected to `start`, those with the most edges first.
    Nodes part_with(std::size_t start, std::vector<bool>& is_seen) const {
        Nodes part{start};
        is_seen[start] = true;
        for (std::size_t i = 0; i < part.size(); ++i) {
            for (const std::size_t other : neighbours_[part[i]]) {
                if (!is_seen[other]) part.push_back(other);
                is_seen[other] = true;
            }
        }
        std::ranges::stable_sort(part, std::greater(), [&](std::size_t node) { return degree(node); });
        return part;
    }

    [[nodiscard]] std::size_t edges_in(const Nodes& part) const {
        std::size_t ends = 0;
        for (const std::size_t node : part) ends += degree(node);
        return ends / 2;
    }

    // Adds a node to `hubs`, and returns the number of its edges that no other hub has.
    std::size_t cover(std::set<std::size_t>& hubs, std::size_t node) const {
        if (!hubs.insert(node).second) return 0;
        return std::ranges::count_if(neighbours_[node],
                                     [&](std::size_t other) { return !hubs.contains(other); });
    }

    // The fewest nodes that have more edges than the rest, and either touch all edges or have twice as many.
    [[nodiscard]] Nodes busiest(const Nodes& part) const {
        std::set<std::size_t> hubs;
        std::size_t uncovered = edges_in(part);
        for (std::size_t i = 0; i < part.size() / 2; ++i) {
            uncovered -= cover(hubs, part[i]);
            const std::size_t least = degree(part[i]);
            const std::size_t next = degree(part[i + 1]);
            if (least > next && (uncovered == 0 || least >= 2 * next)) return {hubs.begin(), hubs.end()};
        }
        return {};
    }

    // Where each host has few peers, a healthy port between two bad ones has as many edges as they have.
    [[nodiscard]] Nodes beside_leaves(const Nodes& part) const {
        std::set<std::size_t> hubs;
        std::size_t uncovered = edges_in(part);
        for (const std::size_t node : part)
            if (degree(node) == 1) uncovered -= cover(hubs, *neighbours_[node].begin());
        if (uncovered != 0 || hubs.size() > part.size() / 2) return {};
        return {hubs.begin(), hubs.end()};
    }

    std::vector<std::set<std::size_t>> neighbours_;
};

}  // namespace

std::vector<Nodes> find_hubs(std::size_t nodes, const std::vector<Edge>& edges) {
    Graph graph(nodes, edges);
    std::vector<Nodes> groups;
    while (graph.take_hubs(groups)) {
    }
    return groups;
}

}  // namespace btl_rdma::report
