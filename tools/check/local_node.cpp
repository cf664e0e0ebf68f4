#include "tools/check/local_node.hpp"

#include <algorithm>
#include <set>

namespace btl_rdma::tools {
namespace {

// How much longer than the time-out `await` waits. The connectors keep to the time-out, unless the peer's
// host answers for a silent process.
constexpr std::chrono::seconds kGrace{20};

}  // namespace

class LocalNode::CheckConnection final : public Connection {
  public:
    CheckConnection(LocalNode& node, const ConnectionKey& key, std::shared_ptr<CheckQp> qp)
        : node_(node), key_(key), qp_(std::move(qp)) {}
    ~CheckConnection() override { qp_->stop(); }

    ibv_qp* queue_pair() override { return qp_->queue_pair(); }
    PrivateData local_private_data() override { return {}; }
    bool accept_private_data(const PrivateData& /*private_data*/) override { return true; }
    void start(const ConnectionTerms& terms) override {
        qp_->agreed_read_depth = terms.read_depth;
        node_.record_outcome(key_, {qp_, ""});
    }

  private:
    LocalNode& node_;
    ConnectionKey key_;
    std::shared_ptr<CheckQp> qp_;
};

LocalNode::LocalNode(Launch& launch, const Site& site, std::chrono::seconds timeout)
    : settings_(site.settings().transport.connect) {
    settings_.timeout = timeout;
    choose_members(launch);
    launch.share(self_ ? start(site, members_[*self_]) : "");
    for (Member& member : members_) {
        const std::string offer = launch.fetch(member.rank);
        if (offer.empty()) continue;
        member.modex =
            std::make_shared<const ModexEntry>(decode_modex(unpack<std::uint8_t>(offer), launch.host()));
    }
}

LocalNode::~LocalNode() {
    if (loop_) loop_->stop();
}

void LocalNode::choose_members(Launch& launch) {
    if (launch.size() < 2) throw Error("it needs two ranks or more, best one on each host");
    launch.share(launch.host());
    std::set<std::string> hosts;
    for (std::uint32_t rank = 0; rank < launch.size(); ++rank) {
        const std::string host = launch.fetch(rank);
        if (hosts.insert(host).second) members_.push_back({rank, host, nullptr});
    }
    if (members_.size() == 1) members_.push_back({1, launch.host(), nullptr});
    for (std::size_t index = 0; index < members_.size(); ++index) {
        if (members_[index].rank == launch.rank()) self_ = index;
    }
}

// Returns the modex entry, or nothing if no port is usable.
std::string LocalNode::start(const Site& site, const Member& own) try {
    DiscoverySettings discovery = site.settings().discovery;
    discovery.objection = [this](const Port& port) { return connector_objection(settings_, port, log_); };
    fabric_ = discover(discovery);
    if (fabric_.ports.empty()) return "";
    loop_ = ServiceThread::create([this](const char* what) { log_.warn(what); });
    connections_ = std::make_unique<Connections>(fabric_, settings_, PeerName{0, own.rank}, own.host, *loop_,
                                                 static_cast<ConnectionOwner&>(*this), log_);
    loop_->start();
    return pack(encode(connections_->modex()));
} catch (const Error& error) {
    start_failure_ = error.what();
    return "";
}

std::vector<PortRecord> LocalNode::port_records() const {
    if (!start_failure_.empty()) return {{{PortUse::kUnusable}, "", start_failure_, {}, {}}};
    std::vector<PortRecord> records;
    records.reserve(fabric_.ports.size() + fabric_.skipped.size());
    for (const Port& port : fabric_.ports)
        records.push_back({{PortUse::kUsed, port.kind, port.megabits_per_second}, port.name(), "", {}, {}});
    for (const SkippedPort& port : fabric_.skipped) {
        const PortUse use = port.cause == SkipCause::kFiltered    ? PortUse::kLeftOut
                            : port.cause == SkipCause::kNotActive ? PortUse::kDown
                                                                  : PortUse::kUnusable;
        records.push_back({{use}, port.name, port.reason, {}, {}});
    }
    return records;
}

std::vector<Route> LocalNode::rails_to(const Member& peer) const {
    if (!connections_ || !peer.modex) return {};
    const std::vector<Route> routes =
        connections_->routes({0, peer.rank}, *peer.modex, peer.host == connections_->modex().host);
    // A job falls back on a much slower pair of ports, so that is checked too.
    std::vector<Route> rails;
    for (const Route& route : routes) {
        const bool is_fallback =
            is_much_slower(route.megabits_per_second, routes.front().megabits_per_second);
        const auto shares_port = [&](const Route& rail) {
            return rail.local_port == route.local_port || rail.remote_port == route.remote_port;
        };
        if ((route.is_rail || is_fallback) && std::ranges::none_of(rails, shares_port))
            rails.push_back(route);
    }
    std::ranges::sort(rails, {}, &Route::local_port);
    return rails;
}

void LocalNode::set_shape(const QueueShape& shape) {
    const std::lock_guard lock(mutex_);
    shape_ = shape;
}

void LocalNode::connect(const Member& peer, std::uint16_t number, const Route& route) {
    loop_->post([this, &peer, number, route] {
        connections_->connect({{0, peer.rank}, number}, peer.modex, {route});
    });
}

std::shared_ptr<CheckQp> LocalNode::await(const Member& peer, std::uint16_t number, Clock::time_point since) {
    const ConnectionKey key{{0, peer.rank}, number};
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, since + settings_.timeout + kGrace,
                             [&] { return outcomes_.contains(key); }))
        throw Error("no connection came about");
    const Outcome& outcome = outcomes_.at(key);
    if (!outcome.qp) throw Error(outcome.failure);
    return outcome.qp;
}

void LocalNode::disconnect(const Member& peer, std::uint16_t number) {
    const ConnectionKey key{{0, peer.rank}, number};
    const std::lock_guard lock(mutex_);
    // Until the service thread gets to this, it may still record an outcome, which must not pass for the
    // next.
    ++disconnecting_[key];
    outcomes_.erase(key);
    loop_->post([this, key] {
        connections_->abandon(key);
        connections_->drop(key, connection_ids_[key]);
        const std::lock_guard again(mutex_);
        --disconnecting_[key];
    });
}

void LocalNode::refresh_ports() {
    if (!connections_) return;
    loop_->post([this] {
        for (const Port& port : fabric_.ports) connections_->refresh_port(port.index, true);
    });
}

void LocalNode::record_outcome(const ConnectionKey& key, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    if (disconnecting_[key] == 0) outcomes_[key] = std::move(outcome);
    changed_.notify_all();
}

std::unique_ptr<Connection> LocalNode::open(const ConnectionKey& key, const ConnectionEnds& ends) {
    connection_ids_[key] = ends.id;
    const std::lock_guard lock(mutex_);
    return std::make_unique<CheckConnection>(*this, key, std::make_shared<CheckQp>(*ends.local_port, shape_));
}

void LocalNode::failed(const ConnectionKey& key, const ConnectFailure& failure) {
    record_outcome(key, {nullptr, failure.details});
}

}  // namespace btl_rdma::tools
