#include "btl_rdma/transport/service/connection_manager.hpp"

#include <algorithm>

#include "btl_rdma/transport/service/handshake.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// Connections that break at once, again and again, are not the link's fault, and trying for ever would be a
// hang.
constexpr std::uint32_t kLossesBeforeDoubt = 3;

Clock::duration pause_after(const FaultHistory& faults) {
    return faults.losses < kLossesBeforeDoubt ? 0ms : 1ms * (1U << std::min(faults.losses, 10U));
}

}  // namespace

// An RcConnection as connect/ holds it. Each step of the handshake takes the lock.
class ConnectionManager::Handle final : public Connection {
  public:
    explicit Handle(ConnectionManager& manager) : manager_(manager) {}

    ibv_qp* queue_pair() override { return connection->queue_pair(); }
    PrivateData local_private_data() override {
        return prepare_private_data(ServiceGuard(manager_.lock_), *connection);
    }
    bool accept_private_data(const PrivateData& data) override {
        return apply_private_data(ServiceGuard(manager_.lock_), *connection, data);
    }
    bool begin_proof() override {
        const ServiceGuard guard(manager_.lock_);
        connection->post_proof(guard);
        if (const int error_number = connection->sends().post_errno())
            throw Error("cannot post a request", error_number);
        return true;
    }
    bool is_proven() override {
        const ServiceGuard guard(manager_.lock_);
        if (!connection->is_proven()) manager_.receiver_.drain_without_callbacks(guard);
        return connection->is_proven();
    }
    void start(const ConnectionTerms& terms) override { manager_.start(*connection, terms); }

    std::unique_ptr<RcConnection> connection;

  private:
    ConnectionManager& manager_;
};

// What one endpoint needs of connect/. It is made under the lock and carried out after, because connect/
// calls back and may block.
struct ConnectionManager::Plan {
    Endpoint* endpoint = nullptr;
    PeerName peer;
    std::shared_ptr<const ModexEntry> modex;
    std::vector<std::tuple<ConnectionKey, std::uint64_t, bool>> drops;  // the last: whether it has failed
    std::vector<std::pair<ConnectionKey, std::uint64_t>> proofs;
    std::optional<Endpoint::Failure> failure;
    std::vector<Route> primary_routes;  // to try in turn
    Purpose purpose = Purpose::kFirst;
    std::vector<Route> secondary_routes;  // to connect, each
    std::vector<Route> unwanted_routes;   // whose secondary connections are not to be tried any more
};

ConnectionManager::ConnectionManager(const Fabric& fabric, const TransportSettings& settings, Log& log,
                                     EventLoop& loop, BiasedLock& lock, ReconcileQueue& queue,
                                     EndpointTable& endpoints, Receiver& receiver, Reporter& reporter,
                                     FaultTracker& faults, AsyncProgress& progress, ResourceLimits& limits,
                                     Housekeeping& housekeeping)
    : fabric_(fabric),
      timeout_(settings.connect.timeout),
      wait_for_launcher_(settings.wait_for_launcher),
      loop_(loop),
      lock_(lock),
      queue_(queue),
      endpoints_(endpoints),
      receiver_(receiver),
      reporter_(reporter),
      faults_(faults),
      progress_(progress),
      limits_(limits),
      housekeeping_(housekeeping),
      rails_(fabric, timeout_, loop, lock, faults),
      recovery_(receiver, endpoints, faults),
      connections_(std::make_unique<Connections>(fabric, settings.connect, settings.self, settings.host, loop,
                                                 static_cast<ConnectionOwner&>(*this), log)) {
    loop.watch(queue.descriptor(), EventLoop::Readiness::kReadable, [this] { reconcile(); });
}

Endpoint& ConnectionManager::endpoint_of(const ServiceGuard& proof, const ConnectionKey& key) {
    return endpoints_.find_or_add(proof, endpoints_.peer(key.peer));
}

std::unique_ptr<Connection> ConnectionManager::open(const ConnectionKey& key, const ConnectionEnds& ends) {
    const ServiceGuard guard(lock_);
    Endpoint& endpoint = endpoint_of(guard, key);
    const bool is_primary = key.slot == 0;
    // A secondary connection on its own would never be closed.
    if (!is_primary && !endpoint.is_in_use()) throw Error("there is no primary connection to add a rail to");
    if (!is_primary && !limits_.allows_secondaries())
        throw Error("queue pairs are kept for primary connections");
    auto handle = std::make_unique<Handle>(*this);
    try {
        handle->connection = receiver_.devices().create_connection(guard, endpoint, key, ends);
    } catch (const Error& error) {
        const Device& device = *ends.local_port->device;
        if (device.is_retired) reporter_.on_device_retired(guard, device, error.what());
        if (is_primary && !device.is_retired) limits_.make_room_for_connection(guard);
        throw;
    }
    endpoint.attach(guard, *handle->connection);
    if (is_primary) endpoints_.note_connected(guard, endpoint);
    try {
        DeviceQueues& queues = *receiver_.devices().queues(handle->connection->device_index());
        reporter_.on_device_used(guard, queues);
        progress_.watch(guard, queues);
        housekeeping_.keep_ticking(guard);
        if (endpoint.state().is(EndpointState::State::kRecovering)) housekeeping_.trim_pools_soon(guard);
        limits_.keep_within_max_connections(guard);
    } catch (...) {
        // connect/ will not hand back what it never got.
        recovery_.recover(guard, std::move(handle->connection));
        throw;
    }
    return handle;
}

void ConnectionManager::start(RcConnection& connection, const ConnectionTerms& terms) {
    const ServiceGuard guard(lock_);
    if (connection.is_stopped()) return;
    reporter_.on_started(guard, connection);
    faults_.on_started(guard, connection);
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    if (const PeerRoutes* routes = endpoint.routes())
        connections_->note_working(*routes->modex, connection.ends(), terms);
    endpoint.start(guard, connection, terms);
    RailKeeper::on_started(guard, connection);
    limits_.keep_within_max_connections(guard);
    progress_.follow_up(guard);
}

void ConnectionManager::set_aside(Connection& connection) {
    const ServiceGuard guard(lock_);
    RcConnection& unstarted = *static_cast<Handle&>(connection).connection;
    Endpoint::of(unstarted.endpoint()).schedule_reconcile();
    recovery_.set_aside(guard, unstarted);
}

void ConnectionManager::close(std::unique_ptr<Connection> connection) {
    const ServiceGuard guard(lock_);
    std::unique_ptr<RcConnection> lost = std::move(static_cast<Handle&>(*connection).connection);
    Endpoint& endpoint = Endpoint::of(lost->endpoint());
    // This also stops the attempts at secondary connections that have no queue pair yet.
    endpoint.schedule_reconcile();
    // `connections_` is null while it ends the last connections.
    if (connections_ && endpoint.routes() != nullptr && lost->is_started() && lost->fault().blames_link())
        connections_->note_broken(*endpoint.routes()->modex, lost->ends());
    for (const RcConnection* orphan : recovery_.recover(guard, std::move(lost))) {
        // connect/ must not be called from inside its own call.
        loop_.post([this, key = orphan->key(), id = orphan->ends().id] { connections_->drop(key, id); });
    }
}

void ConnectionManager::lost(const ConnectionKey& key, const std::string& reason) {
    const ServiceGuard guard(lock_);
    Endpoint& endpoint = endpoint_of(guard, key);
    reporter_.trace(guard, "no connection to " + describe(endpoint) + " any more: " + reason);
    endpoint.schedule_reconcile();
}

void ConnectionManager::on_secondary_failed(const ServiceGuard& proof, Endpoint& endpoint,
                                            const ConnectionKey& key, const ConnectFailure& failure) {
    for (const Route& route : endpoint.routes()->routes) {
        if (connections_->slot_of(key.peer, route) != key.slot) continue;
        const bool is_to_blame = failure.cause == ConnectFailure::Cause::kRouteFailed;
        endpoint.on_route_failed(proof, route, is_to_blame);
        if (is_to_blame) rails_.on_route_failed(proof, endpoint, route, failure.as_of);
    }
    rails_.come_back_to(endpoint);
    progress_.follow_up(proof);
    reporter_.trace(proof, "a rail to " + describe(endpoint) + " failed: " + failure.details);
}

void ConnectionManager::failed(const ConnectionKey& key, const ConnectFailure& failure) {
    const ServiceGuard guard(lock_);
    Endpoint& endpoint = endpoint_of(guard, key);
    const bool is_gone = failure.cause == ConnectFailure::Cause::kPeerGone;
    if (is_gone) faults_.on_peer_gone(guard, endpoint);
    if (key.slot != 0) return on_secondary_failed(guard, endpoint, key, failure);
    endpoint.on_connect_failed();
    // The launcher reports a process that died. That concerns the transport only if it has work for it.
    if (is_gone && !endpoint.has_undelivered_work()) return;
    if (is_gone) {
        // Where no connection has ever been made, a firewall may be what refuses.
        return endpoint.fail_permanently(
            endpoint.has_ever_connected()
                ? "it has ended before this rank was done with it. Look for its own error"
                : failure.details,
            Endpoint::Suspicion::kPeerDied);
    }
    if (failure.has_failed_route && !endpoint.has_ever_connected()) {
        const Route& best = endpoint.routes()->routes.front();
        faults_.on_no_contact(guard, endpoint, fabric_.ports.at(best.local_port), best.remote_port,
                              failure.as_of);
    }
    const std::string reason = endpoint.faults().port == nullptr
                                   ? failure.details
                                   : describe_break(endpoint.faults(), endpoint.routes()) +
                                         ", and no new one could be made: " + failure.details;
    // Failures are not reported at the end of a job, but a peer that is still there may be waiting for these
    // messages.
    if (reporter_.is_finishing() && endpoint.has_undelivered_work())
        reporter_.warn(guard, "ending although " + describe(endpoint) +
                                  " has not confirmed its last messages: " + reason);
    endpoint.fail_permanently(reason);
}

void ConnectionManager::reconcile() {
    std::vector<Plan> plans;
    {
        const ServiceGuard guard(lock_);
        for (EndpointHandle* endpoint : queue_.take_all(guard))
            plans.push_back(plan_for(guard, Endpoint::of(*endpoint)));
    }
    for (const Plan& plan : plans) carry_out(plan);
}

ConnectionManager::Plan ConnectionManager::plan_for(const ServiceGuard& proof, Endpoint& endpoint) {
    const Endpoint::PendingActions actions = endpoint.take_pending_actions(proof);
    const RcConnection* primary = endpoint.connections().primary();
    Plan plan;
    plan.endpoint = &endpoint;
    plan.peer = endpoint.peer().name;
    const auto look_at = [&](const RcConnection& connection, bool is_unwanted) {
        if (connection.fault() || is_unwanted) {
            plan.drops.emplace_back(connection.key(), connection.ends().id,
                                    static_cast<bool>(connection.fault()));
        } else if (connection.is_proven() && !connection.is_started()) {
            plan.proofs.emplace_back(connection.key(), connection.ends().id);
        }
    };
    for (const RcConnection* secondary : endpoint.connections().secondaries()) look_at(*secondary, false);
    if (primary != nullptr) look_at(*primary, endpoint.state().wants_disconnect());
    plan.failure = actions.failure;
    if (plan.failure) plan.failure->reason.insert(0, "giving up on " + describe(endpoint) + ": ");
    const PeerRoutes* routes = endpoint.routes();
    if (routes == nullptr) return plan;

    plan.modex = routes->modex;
    if (actions.connect && may_connect_now(proof, endpoint)) {
        std::ranges::copy_if(routes->routes, std::back_inserter(plan.primary_routes),
                             [](const Route& route) { return route.bond_member == 0; });
        plan.purpose = endpoint.has_ever_connected() ? Purpose::kRepair : Purpose::kFirst;
    }
    if (routes->routes.size() == 1 && !endpoint.lacks_rail_for_atomic()) return plan;
    plan.secondary_routes = rails_.missing_routes(proof, endpoint, *connections_);
    if (primary == nullptr) plan.unwanted_routes = routes->routes;
    return plan;
}

// Backs off from a peer whose connections keep breaking, and in the end gives it up.
bool ConnectionManager::may_connect_now(const ServiceGuard& /*proof*/, Endpoint& endpoint) {
    const FaultHistory& faults = endpoint.faults();
    const bool is_hopeless = faults.fault.blames_memory() || faults.latest - faults.since > timeout_;
    if (faults.losses > kLossesBeforeDoubt && is_hopeless) {
        endpoint.fail_permanently(describe_break(faults, endpoint.routes()) + ", and so did every new one");
        return false;
    }
    const Clock::duration wait = faults.latest + pause_after(faults) - Clock::now();
    if (wait <= 0ms) return true;
    loop_.after(wait, [this, &endpoint] {
        const ServiceGuard guard(lock_);
        endpoint.schedule_reconcile();
    });
    return false;
}

void ConnectionManager::give_up(Endpoint& endpoint, const std::string& message) {
    {
        const ServiceGuard guard(lock_);
        if (!endpoint.state().is(EndpointState::State::kFailing)) return;
        faults_.on_given_up(guard, endpoint);
    }
    // The report is written before the application learns of the failure, which may end the process.
    reporter_.report_failure(OnServiceThread(lock_), message);
    endpoint.on_failure_reported(ServiceGuard(lock_));
}

void ConnectionManager::carry_out(const Plan& plan) {
    const auto key_of = [&](const Route& route) {
        return ConnectionKey{plan.peer, connections_->slot_of(plan.peer, route)};
    };
    for (const auto& [key, id, has_failed] : plan.drops) connections_->drop(key, id, has_failed);
    for (const auto& [key, id] : plan.proofs) connections_->note_traffic(key, id);
    for (const Route& route : plan.unwanted_routes) connections_->abandon(key_of(route));
    if (plan.failure) {
        connections_->abandon({plan.peer, 0});
        // The rank that died is the one to be named, and not each of its peers.
        if (plan.failure->suspicion == Endpoint::Suspicion::kNone)
            return give_up(*plan.endpoint, plan.failure->reason);
        if (wait_for_launcher_ == 0s) faults_.on_peer_gone(ServiceGuard(lock_), *plan.endpoint);
        loop_.after(wait_for_launcher_, [this, plan] { give_up(*plan.endpoint, plan.failure->reason); });
        return;
    }
    if (!plan.primary_routes.empty())
        connections_->connect({plan.peer, 0}, plan.modex, plan.primary_routes, plan.purpose);
    for (const Route& route : plan.secondary_routes) {
        if (connections_->probe(key_of(route), plan.modex, route)) {
            rails_.come_back_to(*plan.endpoint);
        } else {
            plan.endpoint->on_route_failed(ServiceGuard(lock_), route, false);
        }
    }
}

}  // namespace btl_rdma
