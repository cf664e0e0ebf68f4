// A client of the subnet administrator (SA) on one InfiniBand port.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "connect/sa/path_record.hpp"

namespace btl_rdma::sa {

// The local port from which path queries are sent, and how that port reaches the SA.
struct QuerySource {
    std::string device_name;
    std::uint8_t port_number = 0;
    Gid gid{};
    std::uint16_t pkey = 0;  // the partition of the paths wanted
    std::uint16_t sm_lid = 0;
    std::uint8_t sm_service_level = 0;
    std::uint16_t default_pkey_index = 0;  // queries travel in the default partition
};

QuerySource query_source_for(const Port& port);

class SaClient {
  public:
    virtual ~SaClient() = default;
    // A descriptor that is readable when `receive` has something.
    [[nodiscard]] virtual int descriptor() const = 0;
    // Asks for the path to `destination`, or to every port of the subnet. The answer to an earlier query is
    // ignored from now on. Throws Error.
    virtual void send_query(const std::optional<Gid>& destination) = 0;
    // The answer to the latest query, or nothing if it has not come within `wait`. A query that times out
    // also ends in an answer, with the status kTryAgain.
    virtual std::optional<PathAnswer> receive(std::chrono::milliseconds wait) = 0;
};

// Throws Error if the umad device cannot be opened, which is the case for most users.
std::unique_ptr<SaClient> open_sa_client(const QuerySource& source);

// How long to wait before asking again after that many failed tries, or nothing to give up.
std::optional<std::chrono::milliseconds> retry_delay(unsigned tries);

// For tools: blocks until it has the paths to the destination, or to the whole subnet. Throws Error.
std::vector<PathRecord> query_paths(const QuerySource& source,
                                    const std::optional<Gid>& destination = std::nullopt);

}  // namespace btl_rdma::sa
