#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/service/async_progress.hpp"
#include "btl_rdma/transport/worker/endpoint_table.hpp"
#include "btl_rdma/transport/worker/settings.hpp"

namespace btl_rdma {

// Gives back queue pairs and pinned memory when there are too few, by closing idle connections and by
// shrinking the pools.
class ResourceLimits {
  public:
    ResourceLimits(const TransportSettings& settings, EndpointTable& endpoints, Receiver& receiver,
                   SendPools& send_pools, AsyncProgress& progress)
        : settings_(settings),
          endpoints_(endpoints),
          receiver_(receiver),
          send_pools_(send_pools),
          progress_(progress) {}

    // Keeps to the parameter's limit, and to this process's share of each device's queue pairs. If nothing is
    // idle, nothing closes: going over the limit is better than waiting for ever.
    void keep_within_max_connections(const ServiceGuard& proof);
    // Call this when a primary connection could not be made. Secondary ones are then refused for a while.
    void make_room_for_connection(const ServiceGuard& proof);
    [[nodiscard]] bool allows_secondaries() const { return Clock::now() >= no_secondaries_until_; }

    // Part of the tick, `seconds` after the last: lets the SRQs shrink that have not needed their size.
    void shrink_srqs(const ServiceGuard& proof, std::uint32_t seconds);
    void trim_pools(const ServiceGuard& proof);
    // One step of giving back all the pinned memory that traffic has added. True while more may come back.
    bool shed_memory(const ServiceGuard& proof);

  private:
    bool shed_memory(const ServiceGuard& proof, Endpoint& endpoint);
    // Returns how many connections on those devices are closing.
    std::size_t close_idle(const ServiceGuard& proof, std::size_t connections_wanted,
                           DeviceSet devices = kAllDevices);

    const TransportSettings& settings_;
    EndpointTable& endpoints_;
    Receiver& receiver_;
    SendPools& send_pools_;
    AsyncProgress& progress_;
    Clock::time_point no_secondaries_until_;
};

}  // namespace btl_rdma
