// Path queries and their answers, as management datagrams (MADs). Only builds with libibumad have this file.
#pragma once

#include <infiniband/umad_sa.h>

#include <optional>
#include <span>

#include "connect/sa/path_record.hpp"

namespace btl_rdma::sa {

struct PathQuery {
    std::uint32_t transaction = 0;  // the lower half of the transaction ID; the kernel fills in the upper
    Gid source{};
    std::optional<Gid> destination;  // nothing for the whole subnet
    std::uint16_t pkey = 0;
};

// A GetTable request for one reversible path to each destination.
umad_sa_packet encode(const PathQuery& query);

// Takes the first segment's header followed by the data of all segments, as the kernel reassembles them.
// Records that could not be used, such as those with no valid MTU, are left out.
PathAnswer parse_answer(std::span<const std::uint8_t> bytes);

}  // namespace btl_rdma::sa
