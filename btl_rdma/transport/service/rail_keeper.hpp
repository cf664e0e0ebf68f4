#pragma once

#include <map>
#include <set>
#include <vector>

#include "btl_rdma/base/timer.hpp"
#include "btl_rdma/transport/service/fault_tracker.hpp"

namespace btl_rdma {

// Decides which secondary connections an endpoint should have, and keeps coming back to it while one is
// missing. Making a secondary connection is also how a route that has failed is probed, so no data is at
// stake.
class RailKeeper {
  public:
    RailKeeper(const Fabric& fabric, Clock::duration timeout, EventLoop& loop, BiasedLock& lock,
               FaultTracker& faults)
        : fabric_(fabric), timeout_(timeout), lock_(lock), faults_(faults), timer_(loop) {}

    // The routes that an open endpoint wants and lacks:
    //  - every rail, once there has been a large transfer;
    //  - a rail that it has lost, to find out whether that is dead, and when it is back;
    //  - the fast rails, while its messages take a fallback;
    //  - the routes between the devices that are nearest to the GPUs of its transfers;
    //  - any route to the device that does the peer's atomics, while one waits for that.
    std::vector<Route> missing_routes(const ServiceGuard& proof, Endpoint& endpoint,
                                      Connections& connections);
    // Has the endpoint reconciled again in a second.
    void come_back_to(Endpoint& endpoint);

    static void on_started(const ServiceGuard& proof, const RcConnection& connection);
    void on_route_failed(const ServiceGuard& proof, const Endpoint& endpoint, const Route& route,
                         Clock::time_point probed);

  private:
    void watch_atomics(Endpoint& endpoint);

    const Fabric& fabric_;
    Clock::duration timeout_;
    BiasedLock& lock_;
    FaultTracker& faults_;
    Timer timer_;
    std::set<Endpoint*> due_;
    std::map<const Endpoint*, Clock::time_point> atomics_waiting_since_;
};

}  // namespace btl_rdma
