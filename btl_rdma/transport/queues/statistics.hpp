#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "btl_rdma/transport/queues/counters.hpp"

namespace btl_rdma {

// What one primary connection has carried. It lies in its endpoint, which keeps the port off the data path.
struct ConnectionCounters {
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t ring_frags_sent = 0;

    void count_sent(std::size_t bytes) {
        ++messages_sent;
        bytes_sent += bytes;
    }
    void count_received(std::size_t bytes) {
        ++messages_received;
        bytes_received += bytes;
    }
};

// The process's counters. They are changed under the transport's lock, and read by any thread without it.
class Statistics {
  public:
    Counters& totals() { return totals_; }
    // From `add` until `retire`, snapshots include the connection's counters. `retire` moves them into the
    // totals.
    void add(const ConnectionCounters& counters, std::uint8_t port);
    void retire(ConnectionCounters& counters);

    // Any thread may call this. It holds up only connections that come or go.
    [[nodiscard]] Counters snapshot() const;

  private:
    struct Live {
        const ConnectionCounters* counters;
        std::uint8_t port;

        void add_to(Counters& sum) const;
    };

    Counters totals_;
    mutable std::mutex mutex_;
    std::vector<Live> live_;
};

}  // namespace btl_rdma
