// Which ports and addresses the parameters btl_rdma_if_include and btl_rdma_if_exclude allow.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port_addresses.hpp"

namespace btl_rdma {

class PortFilter {
  public:
    // Throws ParameterError if both lists are given or an item is malformed.
    PortFilter(const std::string& include, const std::string& exclude);

    [[nodiscard]] bool empty() const { return items_.empty(); }
    [[nodiscard]] std::string parameter() const { return includes_ ? "if_include" : "if_exclude"; }
    [[nodiscard]] std::string reason() const { return "left out by btl_rdma_" + parameter(); }

    // Whether the port may be used. Removes the addresses that may not.
    bool admit(const PortFacts& port, std::span<const NetworkInterface> interfaces,
               std::vector<PortAddress>& addresses) const;
    // Whether the names of the host's `devices` alone show that no port of this one may be used.
    [[nodiscard]] bool rules_out(const std::string& device, std::span<const std::string> devices) const;
    // Whether the include list picks the interface by name or by address.
    [[nodiscard]] bool asks_for(const NetworkInterface& interface) const;

    // Checks the list's names against this host. Throws ParameterError if an include list selects nothing
    // here. Other unknown names may be meant for other hosts, and yield the warning that is returned.
    // `closed_devices` are those that were not opened.
    [[nodiscard]] std::optional<std::string> check_names(std::span<const PortFacts> ports,
                                                         std::span<const std::string> closed_devices,
                                                         std::span<const NetworkInterface> interfaces) const;

  private:
    struct Item {
        std::string text;
        std::string name;  // of a device or an interface; may hold `*`
        int port = 0;      // 0 for all
        std::optional<IpAddress> subnet;

        [[nodiscard]] bool has_name(const std::string& candidate) const;
        [[nodiscard]] bool matches(const PortFacts& candidate) const;
        [[nodiscard]] bool matches(const NetworkInterface& candidate) const;
        [[nodiscard]] bool matches(const PortAddress& candidate) const;
    };

    [[nodiscard]] Item parse(const std::string& text) const;
    template <class Candidate>
    [[nodiscard]] bool lists(const Candidate& candidate) const;

    bool includes_;
    std::string value_;
    std::vector<Item> items_;
};

}  // namespace btl_rdma
