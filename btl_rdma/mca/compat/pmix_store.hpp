// Values that ranks leave with the launcher. Open MPI 4.1 wraps PMIx, and 5.0 does not.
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

// For a value that its owner puts in MPI_Init, if at all. It may block.
std::optional<std::vector<std::uint8_t>> fetch_value(PeerName owner, const char* key);

// PMIx's thread fills it in, perhaps never, and perhaps after the asker has lost interest.
struct PmixAnswer {
    std::atomic<bool> has_come{false};
    std::optional<std::vector<std::uint8_t>> value;
};
// For a value that may be put later. The answer can be that it is not there yet.
std::shared_ptr<const PmixAnswer> ask_for_value(PeerName owner, const char* key);

}  // namespace btl_rdma
