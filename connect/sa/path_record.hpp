// Path records, as the subnet administrator (SA) of an InfiniBand subnet gives them.
#pragma once

#include <infiniband/sa.h>

#include <cstdint>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma::sa {

// One path record. The accessors give its fields in host byte order.
struct PathRecord {
    ibv_path_record raw{};  // in network byte order, as the SA sent it and as RDMA CM takes it

    [[nodiscard]] Gid destination() const;
    [[nodiscard]] Gid source() const;
    [[nodiscard]] std::uint16_t destination_lid() const;  // a router's, if the path leaves the subnet
    [[nodiscard]] std::uint16_t source_lid() const;
    [[nodiscard]] std::uint32_t flow_label() const;
    [[nodiscard]] std::uint8_t hop_limit() const;
    [[nodiscard]] std::uint8_t traffic_class() const;
    [[nodiscard]] std::uint16_t pkey() const;
    [[nodiscard]] std::uint8_t service_level() const;
    [[nodiscard]] ibv_mtu mtu() const;
    [[nodiscard]] std::uint8_t rate() const;  // an ibv_rate
};

// One line: "fe80::2 lid 4 from lid 1 pkey 0xffff sl 0 mtu 4096 rate 16"
std::string to_string(const PathRecord& path);
std::string gid_text(const Gid& gid);
std::string hex_text(std::uint16_t value);  // "0x8001"

// What the subnet administrator made of one query.
struct PathAnswer {
    enum class Status { kAnswered, kTryAgain, kFailed };

    std::uint32_t transaction = 0;
    Status status = Status::kFailed;
    std::string fault;  // why there are no paths, unless the status is kAnswered
    std::vector<PathRecord> paths;
};

}  // namespace btl_rdma::sa
