// Values that ranks leave with the launcher after MPI_Init. Open MPI 4.1 wraps PMIx, and 5.0 does not.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "connect/peer_name.hpp"

namespace btl_rdma {

// False if PMIx refuses. Other hosts see the value after the next commit, which Open MPI makes in MPI_Init.
bool put_value(const char* key, std::span<const std::uint8_t> value);
bool commit_values();

// PMIx's thread fills it in, perhaps never, and perhaps after the asker has lost interest.
struct PmixAnswer {
    std::atomic<bool> has_come{false};
    std::optional<std::vector<std::uint8_t>> value;
};
std::shared_ptr<const PmixAnswer> ask_for_value(PeerName owner, const char* key);

}  // namespace btl_rdma
