#include "tools/info/pcie_findings.hpp"

#include <map>

#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

// A link, and the used ports whose traffic crosses it.
struct LoadedLink {
    PcieLink link;
    bool is_of_switch;
    std::vector<std::string> ports{};
    // The virtual functions of a card share its physical ports, so each of those counts once.
    std::map<std::pair<std::string, int>, std::uint32_t> rates{};
};

std::optional<Finding> examine(const LoadedLink& loaded) {
    const PcieLink& link = loaded.link;
    std::uint64_t needed = 0;
    for (const auto& [port, rate] : loaded.rates) needed += rate;
    const std::uint32_t carried = link.current.megabits_per_second();
    const bool is_held_back = !loaded.is_of_switch && link.current.is_below(link.card) && carried < needed;
    if (!link.is_degraded() && !is_held_back) return std::nullopt;

    const std::string end = loaded.is_of_switch ? "switch" : "adapter";
    std::string problem = list_of(loaded.ports) + ": the PCIe link of the " + end + " " + link.address +
                          " runs at " + link.current.text() + ", but the " + end + " can do " +
                          link.card.text();
    if (link.slot) problem += " and its slot " + link.slot->text();
    problem += ". The link carries at most " + rate_text(carried) + ", which is " +
               (carried < needed ? "less than" : "still enough for") + " the ports' " + rate_text(needed);
    const char* remedy = link.is_degraded()
                             ? "Reseat the card and its riser, and check the slot's settings in the BIOS"
                         : link.slot ? "Move the adapter to a slot that is as wide and as fast as it is"
                                     : "Check the slot; in a virtual machine, check it on the physical host";
    return Finding{false, "pcie-link", problem, remedy};
}

}  // namespace

std::vector<Finding> examine_pcie_links(const std::vector<SurveyedPort>& ports) {
    std::map<std::string, LoadedLink> links;
    for (const SurveyedPort& port : ports) {
        if (!port.is_used()) continue;
        for (const PcieLink& link : port.pcie_links) {
            const PcieLink& own = port.pcie_links.front();
            LoadedLink& loaded =
                links.try_emplace(link.card_address(), LoadedLink{link, &link != &own}).first->second;
            loaded.ports.push_back(port.facts.name());
            loaded.rates[{own.address, port.facts.number}] = port.rate();
        }
    }
    std::vector<Finding> findings;
    for (const auto& [address, loaded] : links) {
        if (const std::optional<Finding> finding = examine(loaded)) findings.push_back(*finding);
    }
    return findings;
}

}  // namespace btl_rdma::tools
