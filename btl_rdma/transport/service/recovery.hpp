#pragma once

#include <memory>
#include <span>
#include <vector>

#include "btl_rdma/transport/service/fault_tracker.hpp"
#include "btl_rdma/transport/worker/endpoint_table.hpp"
#include "btl_rdma/transport/worker/receiver.hpp"

namespace btl_rdma {

// Ends a connection without losing anything. Every connection ends here, whether it broke, was closed by
// agreement or never started; the endpoint's state decides whether a new one follows.
class Recovery {
  public:
    Recovery(Receiver& receiver, EndpointTable& endpoints, FaultTracker& faults)
        : receiver_(receiver), endpoints_(endpoints), faults_(faults) {}

    // Returns the secondary connections that were stopped along with it, which the caller must drop.
    std::vector<RcConnection*> recover(const ServiceGuard& proof, std::unique_ptr<RcConnection> lost);
    // The endpoint lets go of a connection that never started, and whose queue pair cannot be destroyed yet.
    // `recover` does the rest later.
    void set_aside(const ServiceGuard& proof, RcConnection& connection);

  private:
    std::vector<RcConnection*> stop(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost);
    void drain(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost);
    static void requeue(const ServiceGuard& proof, Endpoint& endpoint,
                        std::span<RcConnection* const> stopped);
    void reconnect(const ServiceGuard& proof, Endpoint& endpoint, std::span<RcConnection* const> stopped);
    static void resync(const ServiceGuard& proof, Endpoint& endpoint, RcConnection& lost);

    Receiver& receiver_;
    EndpointTable& endpoints_;
    FaultTracker& faults_;
};

}  // namespace btl_rdma
