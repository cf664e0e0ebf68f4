// Path queries and their answers, as management datagrams.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma::sa {

// Kept as it came, in network byte order, since the kernel takes it whole.
struct PathRecord {
    std::array<std::uint8_t, 64> bytes{};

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

struct PathQuery {
    std::uint32_t transaction = 0;
    Gid source{};
    std::optional<Gid> destination;  // without it, the whole subnet
    std::uint16_t pkey = 0;
};

constexpr std::size_t kDatagramBytes = 256;
using Datagram = std::array<std::uint8_t, kDatagramBytes>;

// Asks for one reversible path to each destination.
Datagram encode(const PathQuery& query);

struct PathAnswer {
    enum class Status { kAnswered, kTryAgain, kFailed };

    std::uint32_t transaction = 0;
    Status status = Status::kFailed;
    std::string fault;  // unless answered
    std::vector<PathRecord> paths;
};

// Takes the first segment's header followed by the data of all segments, as the kernel reassembles them.
// Records that could not be used, such as those with no valid MTU, are left out.
PathAnswer parse_answer(std::span<const std::uint8_t> bytes);

}  // namespace btl_rdma::sa
