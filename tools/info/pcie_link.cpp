#include "tools/info/pcie_link.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "btl_rdma/fabric/host/sysfs.hpp"
#include "tools/health/words.hpp"

namespace btl_rdma::tools {
namespace {

namespace fs = std::filesystem;

// A speed reads "16.0 GT/s PCIe", "8 GT/s" or "Unknown". An unknown width reads 0 or 255.
std::optional<PcieMode> read_mode(const fs::path& device, const std::string& which) {
    constexpr int kMostLanes = 32;
    const double speed = std::strtod(read_attribute(device / (which + "_link_speed")).c_str(), nullptr);
    const int lanes = read_number(device / (which + "_link_width")).value_or(0);
    if (speed <= 0 || lanes < 1 || lanes > kMostLanes) return std::nullopt;
    return PcieMode{speed, lanes};
}

}  // namespace

std::uint32_t PcieMode::megabits_per_second() const {
    const double payload = gigatransfers < 8 ? 8.0 / 10 : gigatransfers < 64 ? 128.0 / 130 : 1;
    return 1000 * static_cast<std::uint32_t>(std::lround(gigatransfers * lanes * payload));
}

std::string PcieMode::text() const {
    return fixed(gigatransfers, gigatransfers < 5 ? 1 : 0) + " GT/s x" + std::to_string(lanes);
}

bool PcieLink::is_degraded() const {
    return slot && current.is_below({std::min(card.gigatransfers, slot->gigatransfers),
                                     std::min(card.lanes, slot->lanes)});
}

std::vector<PcieLink> read_pcie_links(const std::string& sysfs_root, const std::string& device) {
    const fs::path function = fs::path(sysfs_root) / "class/infiniband" / device / "device";
    std::error_code error;
    fs::path end =
        fs::canonical(fs::exists(function / "physfn", error) ? function / "physfn" : function, error);
    std::vector<PcieLink> links;
    // A device's directory lies in that of its slot, and a switch's slot in that of the switch's upper port.
    for (; end.has_relative_path(); end = end.parent_path().parent_path()) {
        const std::optional<PcieMode> current = read_mode(end, "current"), card = read_mode(end, "max");
        if (!current || !card) break;
        links.push_back({end.filename(), *current, *card, read_mode(end.parent_path(), "max")});
    }
    return links;
}

}  // namespace btl_rdma::tools
