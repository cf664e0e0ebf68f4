#include <set>

#include "tools/check/faults.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

enum class Symptom : std::uint8_t { kWrongData, kNoRoute, kFailure, kSlowness };

// Bad links that count against one host, and are told in one clause.
struct Charge {
    std::uint32_t host;
    Symptom symptom;
    bool is_shared;

    auto operator<=>(const Charge&) const = default;
};

Symptom symptom_of(const Link& link) {
    if (link.has_wrong_data) return Symptom::kWrongData;
    if (!link.has_route()) return Symptom::kNoRoute;
    return link.failures != 0 ? Symptom::kFailure : Symptom::kSlowness;
}

class Charges {
  public:
    Charges(const Observations& seen, const std::vector<Grade>& grades, const std::vector<Blame>& blames)
        : seen_(seen), grades_(grades) {
        for (std::size_t index = 0; index < seen.links.size(); ++index) {
            const Link& link = seen.links[index];
            for (const End end : link.ends()) ++links_at_[end];
            if (grades[index].state == LinkState::kGood) continue;
            const bool is_shared = !blames[index].is_placed();
            if (is_shared || blames[index].from)
                links_[{link.from.host, symptom_of(link), is_shared}].push_back(index);
            if (is_shared || blames[index].to)
                links_[{link.to.host, symptom_of(link), is_shared}].push_back(index);
        }
    }

    void add_to(FaultsByHost& faults) const {
        for (const auto& [charge, links] : links_) {
            if (seen_.hosts[charge.host].has_usable_port())
                faults[charge.host].push_back(fault_of(charge, links));
        }
    }

  private:
    using Indices = std::vector<std::size_t>;

    [[nodiscard]] Fault fault_of(const Charge& charge, const Indices& links) const {
        Fault fault{Health::kBroken, "", "", {}, charge.is_shared, links.size()};
        if (charge.symptom == Symptom::kNoRoute) {
            fault.text = "none of its ports has a route to " +
                         (links.size() == 1 ? partner_of(charge, links.front()) : "several other hosts");
            fault.remedy = "Compare the ports' kinds, addresses and partitions, which btl-rdma-info shows";
            return fault;
        }
        std::set<PortIndex> ports;
        for (const std::size_t index : links) {
            const Link& link = seen_.links[index];
            ports.insert(link.from.host == charge.host ? link.from.port : link.to.port);
        }
        fault.ports.assign(ports.begin(), ports.end());
        fault.text = subject_of(charge, links, fault.ports);
        const char* const is = links.size() == 1 ? " is " : " are ";
        if (charge.symptom == Symptom::kWrongData) {
            fault.health = Health::kCorrupt;
            fault.text += " delivered wrong data";
            fault.remedy =
                "Run no jobs there until the adapter, its PCIe slot and the memory have been tested";
        } else if (charge.symptom == Symptom::kSlowness) {
            fault.health = Health::kSlow;
            fault.text += is + ("slow" + (charge.is_shared ? "" : describe_speed(links)));
            fault.remedy =
                "Run btl-rdma-info there to see the port's rate, PCIe link and errors, and look for other "
                "load";
        } else {
            fault.health =
                is_passing_failure(charge.host, fault.ports, links) ? Health::kFlapping : Health::kBroken;
            fault.text +=
                fault.health == Health::kFlapping ? " failed for a time" : is + std::string("broken");
            fault.remedy = "Check that port's cable and switch port; --verbose shows how each link failed";
        }
        if (!charge.is_shared) return fault;
        fault.text += ", and nothing shows which end is at fault";
        if (charge.symptom != Symptom::kWrongData)
            fault.remedy = "Check both ends and the switches between them, or run the check with more hosts";
        return fault;
    }

    [[nodiscard]] std::string partner_of(const Charge& charge, std::size_t index) const {
        const Link& link = seen_.links[index];
        return seen_.hosts[link.from.host == charge.host ? link.to.host : link.from.host].name;
    }

    // Shared faults leave out the counts, so that all hosts behind one bad switch get the same words.
    [[nodiscard]] std::string subject_of(const Charge& charge, const Indices& links,
                                         const std::vector<PortIndex>& ports) const {
        std::size_t total = 0;
        std::vector<std::string> names;
        for (const PortIndex port : ports) {
            total += links_at_.at({charge.host, port});
            names.push_back(seen_.port({charge.host, port}).name);
        }
        std::ranges::sort(names);
        const std::string where = " on " + list_of(names);
        if (charge.is_shared && links.size() == 1)
            return "its link to " + partner_of(charge, links.front()) + where;
        if (charge.is_shared)
            return (links.size() == total ? "all of its links" : "some of its links") + where;
        if (total == 1) return "its link" + where;
        if (links.size() == total)
            return (total == 2 ? "both" : "all " + std::to_string(total)) + " of its links" + where;
        return std::to_string(links.size()) + " of its " + count_of(total, "link") + where;
    }

    [[nodiscard]] bool is_passing_failure(std::uint32_t host, const std::vector<PortIndex>& ports,
                                          const Indices& links) const {
        if (std::ranges::all_of(ports, [&](PortIndex port) { return seen_.port({host, port}).flaps(); }))
            return true;
        const auto has_worked = [this](std::size_t index) { return seen_.links[index].successes != 0; };
        const auto stays_broken = [this](std::size_t index) {
            return seen_.links[index].failures_in_a_row > 1;
        };
        return std::ranges::any_of(links, has_worked) && std::ranges::none_of(links, stays_broken);
    }

    [[nodiscard]] std::string describe_speed(const Indices& links) const {
        const std::size_t middle = median_of(links, [this](std::size_t one, std::size_t other) {
            return seen_.links[one].speed().megabytes_per_second >
                   seen_.links[other].speed().megabytes_per_second;
        });
        const Speed speed = seen_.links[middle].speed();
        const Grade& grade = grades_[middle];
        const std::string bandwidth = " (" + fixed(speed.megabytes_per_second, 0) + " MB/s, ";
        if (grade.lacks_bandwidth(speed))
            return bandwidth + "where " + fixed(grade.usual.megabytes_per_second, 0) + " MB/s is usual)";
        if (!grade.has_high_latency(speed)) return bandwidth + "which is below --min-bandwidth)";
        return " (a round trip takes " + fixed(speed.microseconds, 1) + " us, where " +
               fixed(grade.usual.microseconds, 1) + " us is usual)";
    }

    const Observations& seen_;
    const std::vector<Grade>& grades_;
    std::map<Charge, Indices> links_;
    std::map<End, std::size_t> links_at_;
};

}  // namespace

void find_link_faults(const Observations& seen, const std::vector<Grade>& grades,
                      const std::vector<Blame>& blames, FaultsByHost& faults) {
    Charges(seen, grades, blames).add_to(faults);
}

}  // namespace btl_rdma::tools
