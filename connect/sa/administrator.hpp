// The subnet administrator, as one InfiniBand port reaches it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "connect/sa/path_record.hpp"

namespace btl_rdma::sa {

// Who asks, and where.
struct Querier {
    std::string device_name;
    std::uint8_t port_number = 0;
    Gid gid{};
    std::uint16_t pkey = 0;  // of the paths wanted
    std::uint16_t sm_lid = 0;
    std::uint8_t sm_service_level = 0;
    std::uint16_t default_pkey_index = 0;  // queries travel in the default partition
};

Querier querier_for(const Port& port);

class Administrator {
  public:
    virtual ~Administrator() = default;
    // Readable when `receive` has something.
    [[nodiscard]] virtual int descriptor() const = 0;
    // Forgets any earlier question. Throws Error.
    virtual void ask(const std::optional<Gid>& destination) = 0;
    // Nothing if the answer to the last question has not come. Silence, too, ends in an answer.
    virtual std::optional<PathAnswer> receive(std::chrono::milliseconds wait) = 0;
};

// Throws Error, as it does for most users, to whom the umad device is closed.
std::unique_ptr<Administrator> open_administrator(const Querier& querier);

// How long to wait before asking again after that many failed tries, or nothing to give up.
std::optional<std::chrono::milliseconds> retry_delay(unsigned tries);

// For tools: blocks until it has the paths to the destination, or to the whole subnet. Throws Error.
std::vector<PathRecord> query_paths(const Querier& querier,
                                    const std::optional<Gid>& destination = std::nullopt);

}  // namespace btl_rdma::sa
