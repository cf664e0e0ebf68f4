#include "tools/check/grades.hpp"

namespace btl_rdma::tools {
namespace {

// Links are compared within a kind of fabric and a rate, so that a management port is not held to the rails.
using Peers = std::pair<PortKind, std::uint32_t>;

Speed median_speed(const std::vector<Speed>& speeds) {
    std::vector<float> latencies, bandwidths;
    for (const Speed& speed : speeds) {
        latencies.push_back(speed.microseconds);
        bandwidths.push_back(speed.megabytes_per_second);
    }
    return {median_of(latencies, std::less()), median_of(bandwidths)};
}

}  // namespace

UsualRates::UsualRates(const std::vector<HostRecord>& hosts) {
    std::map<std::pair<std::string, PortKind>, std::vector<std::uint32_t>> all;
    for (const HostRecord& host : hosts) {
        for (const PortRecord& port : host.ports) {
            if (port.use == PortUse::kUsed) all[{port.name, port.kind}].push_back(port.megabits_per_second);
        }
    }
    for (const auto& [name, rates] : all) rates_[name] = median_of(rates);
}

const char* to_string(LinkState state) {
    return state == LinkState::kBroken ? "broken" : state == LinkState::kSlow ? "slow" : "good";
}

std::vector<Grade> grade_links(const Observations& seen, double least_megabytes_per_second) {
    const UsualRates rates(seen.hosts);
    const auto peers_of = [&](const Link& link) {
        return Peers(seen.port(link.from).kind, rates.of(seen, link));
    };
    std::map<Peers, std::map<End, std::vector<Speed>>> speeds;
    for (const Link& link : seen.links) {
        if (link.successes == 0) continue;
        for (const End end : link.ends()) speeds[peers_of(link)][end].push_back(link.speed());
    }
    // The median of the ports' medians. That of the links would be slow with one slow host in three.
    std::map<Peers, Speed> usual;
    for (const auto& [peers, ports] : speeds) {
        std::vector<Speed> medians;
        for (const auto& [end, of_port] : ports) medians.push_back(median_speed(of_port));
        usual[peers] = median_speed(medians);
    }
    std::vector<Grade> grades;
    for (const Link& link : seen.links) {
        Grade& grade = grades.emplace_back();
        if (link.failures != 0) {
            grade.state = LinkState::kBroken;
            continue;
        }
        grade.usual = usual.at(peers_of(link));
        const Speed speed = link.speed();
        if (grade.lacks_bandwidth(speed) || grade.has_high_latency(speed) ||
            speed.megabytes_per_second < least_megabytes_per_second)
            grade.state = LinkState::kSlow;
    }
    return grades;
}

}  // namespace btl_rdma::tools
