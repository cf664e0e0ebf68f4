// What an administrator expects of a host: the values of --expect-ports, --expect-rate and --expect-mtu.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace btl_rdma::tools {

// 0 and an empty list expect nothing. The functions throw Error with what is allowed.
struct Expectations {
    std::uint32_t port_count = 0;
    std::vector<std::string> port_names;  // in lower case
    std::uint32_t megabits_per_second = 0;
    std::uint32_t mtu = 0;

    // A count, or names, which add to those of an earlier call.
    void take_ports(const std::string& text);
    void take_rate(const std::string& text);
    void take_mtu(const std::string& text);

    bool operator==(const Expectations&) const = default;
};

}  // namespace btl_rdma::tools
