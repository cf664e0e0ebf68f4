#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

struct DiscoverySettings {
    std::string if_include;
    std::string if_exclude;
    std::optional<int> gid_index;
    std::optional<std::uint16_t> pkey;
    bool allows_direct_path = true;
    // A port that is down is then in `ports` as well as in `skipped`, so that it can be used once it is up.
    bool keeps_down_ports = false;
    // Why no connector can serve a port, or nothing if one can. Such a port is skipped.
    std::function<std::optional<std::string>(const Port&)> objection;
};

// The value of btl_rdma_pkey; nothing if it is empty. Throws ParameterError.
std::optional<std::uint16_t> parse_pkey(const std::string& text);

// Every device that can be opened, usable or not. The others are added to `skipped`.
std::vector<std::unique_ptr<Device>> open_devices(std::vector<SkippedPort>& skipped);

// Opens the usable devices. With none, `ports` is empty and `skipped` says why. Throws ParameterError.
Fabric discover(const DiscoverySettings& settings);

}  // namespace btl_rdma
