// What the numeric parameters allow, for the plugin and for the tools that read its settings.
#pragma once

#include <string>

#include "btl_rdma/verbs/error.hpp"

namespace btl_rdma {

struct ParameterRange {
    const char* name;
    int least;
    int most;

    [[nodiscard]] bool holds(int value) const { return value >= least && value <= most; }
    [[nodiscard]] ParameterError refusal(const std::string& value) const {
        return {name, value, std::to_string(least) + " to " + std::to_string(most)};
    }
};

constexpr ParameterRange kGidIndex{"gid_index", -1, 255};
constexpr ParameterRange kServiceLevel{"service_level", 0, 15};
constexpr ParameterRange kTrafficClass{"traffic_class", 0, 255};
constexpr ParameterRange kRetryCount{"retry_count", 0, 7};
constexpr ParameterRange kAckTimeout{"ack_timeout", 0, 31};
constexpr ParameterRange kRecoveryTimeout{"recovery_timeout", 1, 1000000};
constexpr ParameterRange kMaxConnections{"max_connections", 0, 1000000};

}  // namespace btl_rdma
