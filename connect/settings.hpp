#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace btl_rdma {

struct ConnectSettings {
    std::string cpc_include;
    std::string cpc_exclude;
    std::string oob_if_include;
    std::string port_range;        // "FIRST-LAST" for every listener; empty for any
    std::uint8_t retry_count = 6;  // to Soft-RoCE, 7 means for ever
    std::uint8_t ack_timeout = 18;
    std::uint8_t service_level = 0;
    std::uint8_t traffic_class = 0;
    std::string shared_directory;  // where the job's processes on this host share path records; may be empty
    bool loopback = true;
    std::chrono::seconds timeout{60};  // btl_rdma_recovery_timeout
};

}  // namespace btl_rdma
