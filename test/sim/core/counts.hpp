// The names by which tests ask for the counts.
#pragma once

#include <utility>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

using NamedCount = std::pair<const char*, uint64_t>;

inline auto named_counts(const Port& port) {
    return std::to_array<NamedCount>(
        {{"sent_bytes", port.sent.bytes}, {"received_bytes", port.received.bytes}});
}

inline auto named_counts(const Device& device) {
    const DeviceCounts& counts = device.counts;
    return std::to_array<NamedCount>({{"opens", counts.opens},
                                      {"registrations", counts.registrations},
                                      {"registered_bytes", counts.registered_bytes},
                                      {"queue_pairs", counts.queue_pairs},
                                      {"most_queue_pairs", counts.most_queue_pairs},
                                      {"atomics", counts.atomics}});
}

inline auto named_counts(const HostCounts& host) {
    return std::to_array<NamedCount>({{"rnr_waits", host.rnr_waits}, {"fork_inits", host.fork_inits}});
}

inline auto named_counts(const Fabric& root) {
    return std::to_array<NamedCount>(
        {{"sa_queries", root.sa_queries}, {"sa_path_records", root.sa_path_records}});
}

}  // namespace btl_rdma::sim
