#include "tools/check/rounds.hpp"

#include <set>

#include "tools/check/blame.hpp"

namespace btl_rdma::tools {
namespace {

constexpr std::uint32_t kMostHostsInFull = 32;
constexpr std::uint32_t kSampledRounds = 4;
constexpr unsigned kLooksAtASlowLink = 2;
// A slow link between two good ports is most often passing load, and there are few of them to measure.
constexpr unsigned kLooksAtALoneSlowLink = 6;
// Each costs a time-out, and a port that fails again with so many partners has been shown to be broken.
constexpr unsigned kLooksAtABrokenPort = 2;

unsigned looks_at_slow(const Link& link, const Grade& grade, const Blame& blame) {
    if (grade.state != LinkState::kSlow) return 0;
    const bool stands_out = grade.lacks_bandwidth(link.speed()) || grade.has_high_latency(link.speed());
    return stands_out && !blame.is_placed() ? kLooksAtALoneSlowLink : kLooksAtASlowLink;
}

}  // namespace

// The circle method of round-robin tournaments. With an odd number of hosts, one sits out each round.
Schedule plan_rounds(std::uint32_t hosts, bool has_all_pairs) {
    const std::uint32_t circle = (hosts + 1) / 2 * 2 - 1;
    Schedule schedule{has_all_pairs || hosts <= kMostHostsInFull ? circle : kSampledRounds, {}};
    for (std::uint32_t round = 0; round < schedule.rounds; ++round) {
        const auto turn = static_cast<std::uint32_t>(std::uint64_t{round} * circle / schedule.rounds);
        if (circle < hosts) schedule.meetings.push_back({round, turn, circle});
        for (std::uint32_t step = 1; step <= circle / 2; ++step) {
            const auto [from, to] = std::minmax({(turn + step) % circle, (turn + circle - step) % circle});
            schedule.meetings.push_back({round, from, to});
        }
    }
    return schedule;
}

std::vector<Meeting> plan_second_looks(const Observations& seen, const std::vector<Grade>& grades) {
    const std::vector<Blame> blames = place_blame(seen, grades);
    std::map<End, unsigned> looks_at_broken;
    for (const Link& link : seen.links) {
        if (link.failures == 0 || link.second_looks == 0) continue;
        for (const End end : link.ends()) ++looks_at_broken[end];
    }
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint16_t> ports_of_pairs;
    for (std::size_t index = 0; index < seen.links.size(); ++index) {
        const Link& link = seen.links[index];
        if (link.has_route() && link.failures_in_a_row == 1 && link.second_looks == 0) {
            if (std::max(looks_at_broken[link.from], looks_at_broken[link.to]) >= kLooksAtABrokenPort)
                continue;
            for (const End end : link.ends()) ++looks_at_broken[end];
        } else if (link.second_looks >= looks_at_slow(link, grades[index], blames[index])) {
            continue;
        }
        ports_of_pairs[{link.from.host, link.to.host}] |= 1U << link.from.port;
    }
    std::vector<std::set<std::uint32_t>> busy_rounds(seen.hosts.size());
    std::vector<Meeting> meetings;
    for (const auto& [pair, ports] : ports_of_pairs) {
        std::uint32_t round = 0;
        while (busy_rounds[pair.first].contains(round) || busy_rounds[pair.second].contains(round)) ++round;
        busy_rounds[pair.first].insert(round);
        busy_rounds[pair.second].insert(round);
        meetings.push_back({round, pair.first, pair.second, ports});
    }
    return meetings;
}

}  // namespace btl_rdma::tools
