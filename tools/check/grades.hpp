// Whether each link is good, slow or broken.
#pragma once

#include <map>

#include "tools/check/observations.hpp"

namespace btl_rdma::tools {

// The rate that most hosts report for their port of the same name and kind.
class UsualRates {
  public:
    explicit UsualRates(const std::vector<HostRecord>& hosts);

    // The port must be one that is used.
    [[nodiscard]] std::uint32_t of(const PortRecord& port) const { return rates_.at({port.name, port.kind}); }
    // The lower of its two ends. The link must have a route.
    [[nodiscard]] std::uint32_t of(const Observations& seen, const Link& link) const {
        return std::min(of(seen.port(link.from)), of(seen.port(link.to)));
    }
    [[nodiscard]] bool is_below(const PortRecord& port) const { return port.megabits_per_second < of(port); }

  private:
    std::map<std::pair<std::string, PortKind>, std::uint32_t> rates_;
};

enum class LinkState : std::uint8_t { kBroken, kSlow, kGood };

const char* to_string(LinkState state);  // "broken", "slow" or "good"

struct Grade {
    LinkState state = LinkState::kGood;
    Speed usual;  // of the links that this one is compared with

    [[nodiscard]] bool lacks_bandwidth(const Speed& speed) const {
        return speed.megabytes_per_second < usual.megabytes_per_second / 2;
    }
    [[nodiscard]] bool has_high_latency(const Speed& speed) const {
        return speed.microseconds > 4 * usual.microseconds;
    }
};

// One for each link. A link that has failed even once is broken.
std::vector<Grade> grade_links(const Observations& seen, double least_megabytes_per_second);

// The better of the two middle values, where `better` says which is.
template <class T, class Order = std::greater<>>
T median_of(std::vector<T> values, Order better = {}) {
    const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
    std::nth_element(values.begin(), middle, values.end(), better);
    return *middle;
}

}  // namespace btl_rdma::tools
