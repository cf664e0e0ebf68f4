// The options that name a device or a port, and so take effect once the hosts have been built.
#pragma once

#include <span>
#include <string_view>

namespace btl_rdma::sim {

struct HostOption {
    std::string_view name;
    const char* form;
    const char* help;
    bool (*apply)(std::string_view value);  // false if the value is wrong
};

struct Adjustment {
    std::string_view argument;
    const HostOption* option;
};

std::span<const HostOption> host_options();

// Names the first that is wrong, and then returns false.
bool adjust_hosts(std::span<const Adjustment> adjustments);

}  // namespace btl_rdma::sim
