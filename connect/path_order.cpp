#include "connect/path_order.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace btl_rdma::cpc {
namespace {

// Eight rails have 56 crossed pairs of ports, which are seldom cabled. Trying them all would use up the
// time-out before a rail that has come back got its next turn.
constexpr std::size_t kMostCrossedPairs = 4;

}  // namespace

std::uint32_t speed_of(const Route& route, CurrentPorts& ports) {
    const Port& port = ports.at(route.local_port);
    return route.is_late && port.is_up ? port.megabits_per_second : route.megabits_per_second;
}

std::vector<Path> likeliest_first(const std::vector<Path>& paths, const ModexEntry& peer, CurrentPorts& ports,
                                  const RouteMemory& memory) {
    std::uint32_t best_speed = 0;
    for (const Path& path : paths) best_speed = std::max(best_speed, speed_of(path.route, ports));
    const auto is_fallback = [&](const Path& path) {
        return is_much_slower(speed_of(path.route, ports), best_speed);
    };
    const auto rank = [&](const Path& path) {
        return std::tuple(!ports.at(path.route.local_port).is_up, memory.doubted_since(peer, path.route),
                          is_fallback(path), memory.is_demoted(path), path.is_guess);
    };
    std::multimap<decltype(rank(paths.front())), Path> ranked;
    for (const Path& path : paths) ranked.emplace(rank(path), path);

    std::vector<Path> ordered;
    std::set<std::pair<std::uint8_t, std::uint8_t>> crossed;
    for (const auto& [place, path] : ranked) {
        const std::pair pair(path.route.local_port, path.route.remote_port);
        const bool is_crossed = !path.route.is_rail && !is_fallback(path);
        if (is_crossed && crossed.size() < kMostCrossedPairs) crossed.insert(pair);
        if (!is_crossed || crossed.contains(pair)) ordered.push_back(path);
    }
    return ordered;
}

}  // namespace btl_rdma::cpc
