// The PCIe links between an adapter and the processor, from sysfs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace btl_rdma::tools {

struct PcieMode {
    double gigatransfers;  // per second, of one lane
    int lanes;

    // What is left after the line code. The packets' headers take a further part, so this is an upper bound.
    [[nodiscard]] std::uint32_t megabits_per_second() const;
    [[nodiscard]] bool is_below(const PcieMode& other) const {
        return gigatransfers < other.gigatransfers || lanes < other.lanes;
    }
    [[nodiscard]] std::string text() const;  // "16 GT/s x8"
};

struct PcieLink {
    std::string address;  // of the link's lower end, as in "0000:17:00.0"
    PcieMode current;
    PcieMode card;                 // the most that the lower end can do
    std::optional<PcieMode> slot;  // the most that the upper end can do; a virtual machine may hide it

    // The link could do better with the same card in the same slot.
    [[nodiscard]] bool is_degraded() const;
    // The functions of one card share the link, and differ only in the address's last digit.
    [[nodiscard]] std::string card_address() const { return address.substr(0, address.rfind('.')); }
};

// The adapter's own link first, and then that of each PCIe switch above it. For a virtual function they are
// those of its physical function. Empty if the adapter's own link is unknown, as for a software device.
std::vector<PcieLink> read_pcie_links(const std::string& sysfs_root, const std::string& device);

}  // namespace btl_rdma::tools
