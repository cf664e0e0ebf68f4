#pragma once

#include <cstdint>

#include "btl_rdma/transport/service/resource_limits.hpp"

namespace btl_rdma {

// The tick, every one to three seconds while there are connections. It sends keepalives and late
// acknowledgements, takes back idle rings, and unpins what the program has unmapped.
class Housekeeping {
  public:
    Housekeeping(EventLoop& loop, BiasedLock& lock, Memory& memory, EndpointTable& endpoints,
                 Receiver& receiver, SendPools& send_pools, const SweepCounter& sweeps,
                 AsyncProgress& progress, ResourceLimits& limits)
        : loop_(loop),
          lock_(lock),
          memory_(memory),
          endpoints_(endpoints),
          receiver_(receiver),
          send_pools_(send_pools),
          sweeps_(sweeps),
          progress_(progress),
          limits_(limits) {}

    // Call this when a connection has been made.
    void keep_ticking(const OnServiceThread& proof);
    // Frags pile up during a fault. Without this the pools would keep the size of the job's worst one.
    void trim_pools_soon(const OnServiceThread& proof);

  private:
    void tick(std::uint32_t seconds);
    // True if the peer has sent something since the last tick.
    bool tick(const ServiceGuard& proof, Endpoint& endpoint, std::uint32_t seconds,
              std::uint32_t& keepalives_left);

    EventLoop& loop_;
    BiasedLock& lock_;
    Memory& memory_;
    EndpointTable& endpoints_;
    Receiver& receiver_;
    SendPools& send_pools_;
    const SweepCounter& sweeps_;
    AsyncProgress& progress_;
    ResourceLimits& limits_;
    bool is_ticking_ = false;
    bool is_trim_due_ = false;
    std::uint32_t calls_at_tick_ = 0;
};

}  // namespace btl_rdma
