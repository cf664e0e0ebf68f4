#include "connect/path_order.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace btl_rdma::cpc {
namespace {

// Eight rails have 56 crossed pairs of ports, which are seldom cabled. Trying them all would use up the
// time-out before a rail that has come back got its next turn.
constexpr std::size_t kCrossedPairsInARound = 4;

}  // namespace

std::uint32_t speed_of(const ModexEntry& peer, const Route& route, CurrentPorts& ports,
                       const RouteMemory& memory) {
    if (const std::uint32_t known = memory.speed_of({peer, route}); known != 0) return known;
    const Port& port = ports.at(route.local_port);
    return route.is_late && port.is_up ? port.megabits_per_second : route.megabits_per_second;
}

std::vector<Path> likeliest_first(const std::vector<Path>& paths, const ModexEntry& peer, CurrentPorts& ports,
                                  const RouteMemory& memory) {
    const auto speed = [&](const Path& path) { return speed_of(peer, path.route, ports, memory); };
    std::uint32_t best_speed = 0;
    for (const Path& path : paths) best_speed = std::max(best_speed, speed(path));
    const auto is_fallback = [&](const Path& path) { return is_much_slower(speed(path), best_speed); };
    const auto rank = [&](const Path& path) {
        return std::tuple(!ports.at(path.route.local_port).is_up, memory.doubted_since(peer, path.route),
                          is_fallback(path), memory.is_demoted(path), path.is_guess);
    };
    std::multimap<decltype(rank(paths.front())), Path> ranked;
    for (const Path& path : paths) ranked.emplace(rank(path), path);

    std::vector<Path> ordered;
    std::map<std::pair<std::uint8_t, std::uint8_t>, std::size_t> crossed;
    for (const auto& [place, path] : ranked) {
        ordered.push_back(path);
        if (path.route.is_rail || is_fallback(path)) continue;
        const std::size_t number =
            crossed.try_emplace({path.route.local_port, path.route.remote_port}, crossed.size())
                .first->second;
        ordered.back().turn = 1 + number / kCrossedPairsInARound;
    }
    return ordered;
}

}  // namespace btl_rdma::cpc
