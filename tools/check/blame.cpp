#include "tools/check/blame.hpp"

#include <set>

namespace btl_rdma::tools {
namespace {

struct Tally {
    unsigned bad = 0;
    unsigned good = 0;

    // Only a partner that works with others can bear witness. If a whole rail fails, no port stands out.
    [[nodiscard]] bool is_worse_than(const Tally& partner) const {
        return partner.good != 0 && (good == 0 || bad >= 2 * partner.bad);
    }
};

// Looks for the causes of the links in one state.
class Inquiry {
  public:
    Inquiry(const Observations& seen, const std::vector<Grade>& grades, LinkState state)
        : seen_(seen), grades_(grades), state_(state), rates_(seen.hosts) {}

    void place(std::vector<Blame>& blames) const {
        const std::set<End> common = find_common_ends();
        for (std::size_t index = 0; index < blames.size(); ++index) {
            if (grades_[index].state != state_) continue;
            const Link& link = seen_.links[index];
            Blame blame{common.contains(link.from), common.contains(link.to)};
            if (!blame.is_placed()) blame = {has_own_fault(link.from), has_own_fault(link.to)};
            if (!blame.is_placed()) blame = {has_damage(link.from), has_damage(link.to)};
            blames[index] = blame;
        }
    }

  private:
    // The end's own host has seen something that explains the link.
    [[nodiscard]] bool has_own_fault(End end) const {
        if (end.port == kNoPort) return !seen_.hosts[end.host].has_usable_port();
        const PortRecord& port = seen_.port(end);
        return port.flaps() || port.has_died() || (state_ == LinkState::kSlow && rates_.is_below(port));
    }

    [[nodiscard]] bool has_damage(End end) const {
        return end.port != kNoPort &&
               std::ranges::any_of(seen_.port(end).rises, [](const ErrorCounter& rise) {
                   return rise.kind().meaning == CounterMeaning::kDamage;
               });
    }

    // The ends that the unexplained links have in common.
    [[nodiscard]] std::set<End> find_common_ends() const {
        std::map<End, Tally> tallies;
        std::vector<const Link*> unexplained;
        for (std::size_t index = 0; index < grades_.size(); ++index) {
            const Link& link = seen_.links[index];
            if (grades_[index].state > state_) {
                for (const End end : link.ends()) {
                    ++tallies[end].good;
                    ++tallies[{end.host, kNoPort}].good;
                }
            } else if (grades_[index].state == state_ && !has_own_fault(link.from) &&
                       !has_own_fault(link.to)) {
                unexplained.push_back(&link);
                for (const End end : link.ends()) ++tallies[end].bad;
            }
        }
        std::map<End, unsigned> witnesses;
        for (const Link* link : unexplained) {
            if (tallies[link->from].is_worse_than(tallies[link->to])) ++witnesses[link->from];
            if (tallies[link->to].is_worse_than(tallies[link->from])) ++witnesses[link->to];
        }
        std::set<End> common;
        for (const auto& [end, count] : witnesses) {
            if (count >= 2 || tallies[end].good == 0) common.insert(end);
        }
        return common;
    }

    const Observations& seen_;
    const std::vector<Grade>& grades_;
    LinkState state_;
    UsualRates rates_;
};

}  // namespace

std::vector<Blame> place_blame(const Observations& seen, const std::vector<Grade>& grades) {
    std::vector<Blame> blames(seen.links.size());
    for (const LinkState state : {LinkState::kBroken, LinkState::kSlow})
        Inquiry(seen, grades, state).place(blames);
    return blames;
}

}  // namespace btl_rdma::tools
