#include "tools/info/shortfalls.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/text.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kHowToFindPorts =
    "Check the cables and the switch ports. If an adapter is missing, look for it in lspci and the kernel's "
    "log";

bool has_name(const SurveyedPort& port, const std::string& pattern) {
    std::vector<std::string> names{port.facts.name(), port.facts.device_name};
    if (port.chosen) {
        for (const AddressBinding& binding : port.chosen->bindings) names.push_back(binding.interface);
    }
    return std::ranges::any_of(names, [&](const std::string& name) {
        return fnmatch(pattern.c_str(), lower_case(name).c_str(), 0) == 0;
    });
}

class Comparison {
  public:
    Comparison(const std::vector<SurveyedPort>& ports, const Expectations& expected)
        : ports_(ports), expected_(expected) {
        for (const SurveyedPort& port : ports) {
            if (port.is_used() && (fastest_ == nullptr || port.rate() > fastest_->rate())) fastest_ = &port;
        }
    }

    std::vector<Finding> run() && {
        for (const std::string& name : expected_.port_names) examine_name(name);
        const bool lacks_ports = expected_.port_count != 0 && !examine_count();
        if (lacks_ports || (expected_.port_count == 0 && expected_.port_names.empty())) {
            for (const SurveyedPort& port : ports_) {
                if (port.is_used() && !is_management_port(port)) judged_.insert(&port);
            }
        }
        for (const SurveyedPort* port : judged_) {
            for (const auto& finding : {rate_finding(*port), mtu_finding(*port)}) {
                if (finding) findings_.push_back(*finding);
            }
        }
        return std::move(findings_);
    }

  private:
    [[nodiscard]] bool is_like_the_fastest(const SurveyedPort& port) const {
        return fastest_ != nullptr && port.facts.kind == fastest_->facts.kind &&
               port.limits.vendor_part_id == fastest_->limits.vendor_part_id;
    }

    // A slow port of the same model as the fastest is more likely a rail that has come up at too low a rate.
    [[nodiscard]] bool is_management_port(const SurveyedPort& port) const {
        return fastest_ != nullptr && is_much_slower(port.rate(), fastest_->rate()) &&
               !is_like_the_fastest(port);
    }

    [[nodiscard]] std::optional<Finding> rate_finding(const SurveyedPort& port) const {
        const std::string expected = ", but " + rate_text(expected_.megabits_per_second) + " is expected";
        if (port.rate() < expected_.megabits_per_second) {
            return Finding{true, "expected-rate",
                           port.facts.name() + " runs at " + rate_text(port.rate()) + expected,
                           "Check the cable, and the speed and width that the switch port allows"};
        }
        for (const PcieLink& link : port.pcie_links) {
            const std::uint32_t carried = link.current.megabits_per_second();
            if (!link.current.is_below(link.card) || carried >= expected_.megabits_per_second) continue;
            return Finding{true, "expected-rate",
                           port.facts.name() + " is held to " + rate_text(carried) + " by the PCIe link of " +
                               link.address + expected,
                           "Reseat the card, or move it to a wider or faster slot"};
        }
        return std::nullopt;
    }

    [[nodiscard]] std::optional<Finding> mtu_finding(const SurveyedPort& port) const {
        if (port.mtu() >= expected_.mtu) return std::nullopt;
        return Finding{
            true, "expected-mtu",
            port.facts.name() + " has an MTU of " + std::to_string(port.mtu()) + ", but " +
                std::to_string(expected_.mtu) + " is expected",
            port.facts.kind == PortKind::kInfiniBand
                ? "Check the MTU that the switch port and the subnet manager allow"
                : "Raise the MTU of its Ethernet interface and of the switch; 4200 or more gives 4096"};
    }

    void examine_name(const std::string& name) {
        std::vector<std::string> all;
        bool is_found = false;
        for (const SurveyedPort& port : ports_) {
            all.push_back(port.facts.name());
            if (!has_name(port, name)) continue;
            is_found = true;
            if (port.is_used()) {
                judged_.insert(&port);
            } else {
                findings_.push_back({true, "expected-ports",
                                     port.facts.name() + " is expected, but is not used: " + port.reason,
                                     "Bring the port into use, or take it off --expect-ports"});
            }
        }
        if (is_found) return;
        findings_.push_back(
            {true, "expected-ports",
             printable(name) + " is expected, but this host has no such port; it has " +
                 (all.empty() ? "none" : list_of(all)),
             "Check the name. If an adapter is missing, look for it in lspci and the kernel's log"});
    }

    // False if too few ports meet what is expected.
    bool examine_count() {
        std::vector<std::string> fit, slow;
        bool has_unused_rail = false;
        for (const SurveyedPort& port : ports_) {
            if (!port.is_used()) {
                has_unused_rail |= port.cause != SkipCause::kFiltered && is_like_the_fastest(port);
            } else if (!rate_finding(port) && !mtu_finding(port)) {
                // Without a rate to go by, a management port must not pass for a rail that is missing.
                const bool is_doubtful = expected_.megabits_per_second == 0 && is_management_port(port);
                (is_doubtful ? slow : fit).push_back(port.facts.name());
            }
        }
        if (fit.size() >= expected_.port_count) return true;
        const bool is_short = has_unused_rail || fit.size() + slow.size() < expected_.port_count;
        std::string problem = "this host should have " + count_of(expected_.port_count, "usable port");
        if (expected_.megabits_per_second != 0) problem += " of " + rate_text(expected_.megabits_per_second);
        if (expected_.mtu != 0) problem += " with an MTU of " + std::to_string(expected_.mtu);
        problem +=
            ", but has " + (fit.empty() ? "none" : std::to_string(fit.size()) + " (" + list_of(fit) + ")");
        if (!slow.empty()) problem += ", not counting the much slower " + list_of(slow);
        findings_.push_back(
            {is_short, "expected-ports", problem,
             is_short ? kHowToFindPorts
                      : "If the slow port is meant to count, give --expect-ports the ports' names"});
        return !is_short;
    }

    const std::vector<SurveyedPort>& ports_;
    const Expectations& expected_;
    const SurveyedPort* fastest_ = nullptr;  // of those that are used
    std::set<const SurveyedPort*> judged_;   // those that must have the rate and the MTU
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> find_shortfalls(const std::vector<SurveyedPort>& ports, const Expectations& expected) {
    return Comparison(ports, expected).run();
}

}  // namespace btl_rdma::tools
