// The names by which tests ask for the counts.
#pragma once

#include <utility>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

using NamedCount = std::pair<const char*, uint64_t>;

inline auto named_counts(const Port& port) {
    const auto& [first, second] = port.members;
    return std::to_array<NamedCount>({{"sent_bytes", first.sent.bytes + second.sent.bytes},
                                      {"received_bytes", first.received.bytes + second.received.bytes}});
}

// A bond has these too.
inline auto named_counts(const std::array<Member, 2>& members) {
    return std::to_array<NamedCount>({{"member0_sent_bytes", members[0].sent.bytes},
                                      {"member0_received_bytes", members[0].received.bytes},
                                      {"member1_sent_bytes", members[1].sent.bytes},
                                      {"member1_received_bytes", members[1].received.bytes}});
}

inline auto named_counts(const Device& device) {
    const DeviceCounts& counts = device.counts;
    return std::to_array<NamedCount>({{"opens", counts.opens},
                                      {"registrations", counts.registrations},
                                      {"registered_bytes", counts.registered_bytes},
                                      {"queue_pairs", counts.queue_pairs},
                                      {"most_queue_pairs", counts.most_queue_pairs},
                                      {"requests", counts.requests},
                                      {"atomics", counts.atomics},
                                      {"doorbells", counts.doorbells},
                                      {"mmio_bytes", counts.mmio_bytes},
                                      {"dma_reads", counts.dma_reads},
                                      {"dma_writes", counts.dma_writes},
                                      {"completions", counts.completions}});
}

inline auto named_counts(const HostCounts& host) {
    return std::to_array<NamedCount>({{"rnr_waits", host.rnr_waits}, {"fork_inits", host.fork_inits}});
}

inline auto named_counts(const Fabric& root) {
    return std::to_array<NamedCount>(
        {{"sa_queries", root.sa_queries}, {"sa_path_records", root.sa_path_records}});
}

}  // namespace btl_rdma::sim
