#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/transport/service/housekeeping.hpp"
#include "btl_rdma/transport/service/rail_keeper.hpp"
#include "btl_rdma/transport/service/recovery.hpp"
#include "connect/connections.hpp"

namespace btl_rdma {

// Gives each endpoint the connections that its state calls for. It stands between the endpoints and connect/:
// it asks connect/ to make and drop connections, and is their owner when connect/ calls back.
class ConnectionManager final : private ConnectionOwner {
  public:
    // Starts the listeners. Throws Error if no port gets one.
    ConnectionManager(const Fabric& fabric, const TransportSettings& settings, Log& log, EventLoop& loop,
                      BiasedLock& lock, ReconcileQueue& queue, EndpointTable& endpoints, Receiver& receiver,
                      Reporter& reporter, FaultTracker& faults, AsyncProgress& progress,
                      ResourceLimits& limits, Housekeeping& housekeeping);

    // For the members of Connections that any thread may call.
    [[nodiscard]] const Connections& connections() const { return *connections_; }
    Connections& connections() { return *connections_; }
    // Ends every connection. The loop must have stopped.
    void disconnect_all(const OnServiceThread& /*proof*/) { connections_.reset(); }

  private:
    class Handle;
    struct Plan;

    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override;
    void set_aside(Connection& connection) override;
    void close(std::unique_ptr<Connection> connection) override;
    void lost(const ConnectionKey& key, const std::string& reason) override;
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override;
    void start(RcConnection& connection, const ConnectionTerms& terms);

    Endpoint& endpoint_of(const ServiceGuard& proof, const ConnectionKey& key);
    void reconcile();
    Plan plan_for(const ServiceGuard& proof, Endpoint& endpoint);
    bool may_connect_now(const ServiceGuard& proof, Endpoint& endpoint);
    void carry_out(const Plan& plan);
    void on_secondary_failed(const ServiceGuard& proof, Endpoint& endpoint, const ConnectionKey& key,
                             const ConnectFailure& failure);
    void give_up(Endpoint& endpoint, const std::string& message);

    const Fabric& fabric_;
    Clock::duration timeout_;
    Clock::duration wait_for_launcher_;
    EventLoop& loop_;
    BiasedLock& lock_;
    ReconcileQueue& queue_;
    EndpointTable& endpoints_;
    Receiver& receiver_;
    Reporter& reporter_;
    FaultTracker& faults_;
    AsyncProgress& progress_;
    ResourceLimits& limits_;
    Housekeeping& housekeeping_;
    RailKeeper rails_;
    Recovery recovery_;
    std::unique_ptr<Connections> connections_;
};

}  // namespace btl_rdma
