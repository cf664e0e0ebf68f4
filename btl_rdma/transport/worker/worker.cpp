#include "btl_rdma/transport/worker/worker.hpp"

namespace btl_rdma {

Worker::Worker(const Fabric& fabric, Memory& memory, const TransportSettings& settings, Runtime& runtime)
    : lock_(settings.threading),
      send_pools_(memory),
      receiver_(fabric, memory, settings.expected_peers, deferred_),
      endpoints_(settings.self, send_pools_, receiver_.rings(), memory.windows(), deferred_, reconcile_,
                 statistics_),
      runtime_(runtime) {}

void Worker::begin_finishing(const Locked& /*proof*/) {
    receiver_.rings().stop_lending();
    has_announced_traffic_ = true;
}

void Worker::announce_traffic() {
    if (statistics_.totals().connections == 0) return;
    has_announced_traffic_ = true;
    runtime_.expect_traffic();
}

std::vector<Peer*> Worker::take_modex_requests() {
    return lock_.with([this](const Locked& /*proof*/) {
        std::vector<Peer*> peers;
        for (EndpointHandle* handle : deferred_.take_modex_requests()) {
            Endpoint& endpoint = Endpoint::of(*handle);
            if (endpoint.confirm_request_for_routes()) peers.push_back(&endpoint.peer());
        }
        return peers;
    });
}

}  // namespace btl_rdma
