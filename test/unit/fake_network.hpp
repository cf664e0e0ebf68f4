// Processes with a real state machine each, on virtual time, joined by a connector that loses, delays and
// repeats.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <set>

#include "connect/state_machine.hpp"

namespace btl_rdma::cpc::fake {

using namespace std::chrono_literals;

class Loop final : public EventLoop {
  public:
    void post(Handler handler) override { after({}, std::move(handler)); }
    void watch(int /*descriptor*/, Readiness /*readiness*/, Handler /*handler*/) override { ADD_FAILURE(); }
    void unwatch(int /*descriptor*/) override { ADD_FAILURE(); }
    TimerId after(Clock::duration delay, Handler handler) override {
        timers_.emplace(std::pair(now_ + delay, ++last_), std::move(handler));
        return last_;
    }
    void cancel(TimerId timer) override {
        if (timer != 0)
            std::erase_if(timers_, [&](const auto& entry) { return entry.first.second == timer; });
    }
    [[nodiscard]] Clock::time_point now() const override { return now_; }

    void run_for(Clock::duration span) {
        const Clock::time_point end = now_ + span;
        while (!timers_.empty() && timers_.begin()->first.first <= end) {
            const auto timer = timers_.extract(timers_.begin());
            now_ = std::max(now_, timer.key().first);
            timer.mapped()();
        }
        now_ = end;
    }
    // As if every process had been stopped.
    void skip(Clock::duration span) { now_ += span; }
    [[nodiscard]] bool is_idle() const { return timers_.empty(); }

  private:
    Clock::time_point now_;
    TimerId last_ = 0;
    std::map<std::pair<Clock::time_point, TimerId>, Handler> timers_;
};

struct Process;
struct FakeAttempt;
struct FakeConnection;

struct Network {
    explicit Network(unsigned seed = 1) : random(seed) {}

    bool chance(double probability) { return std::bernoulli_distribution(probability)(random); }
    Clock::duration up_to(Clock::duration most) {
        return Clock::duration(std::uniform_int_distribution<Clock::rep>(0, most.count())(random));
    }

    void carry(int route, const std::function<void()>& arrive) {
        if (dead_routes.contains(route) || chance(loss)) return;
        if (bottleneck > 0s) {
            busy_until = std::max(busy_until, loop.now()) + bottleneck;
            loop.after(busy_until - loop.now(), arrive);
            return;
        }
        for (int copies = chance(repetition) ? 2 : 1; copies > 0; --copies)
            loop.after(up_to(chance(lateness) ? 8s : 2ms), arrive);
    }
    void tell(int route, std::uint64_t attempt, const std::function<void(FakeAttempt&)>& event) {
        carry(route, [=, this] {
            if (attempts.contains(attempt)) event(*attempts.at(attempt));
        });
    }

    Loop loop;
    std::mt19937 random;
    double loss = 0;
    double lateness = 0;
    double repetition = 0;
    double shortage = 0;           // of queue pairs
    Clock::duration bottleneck{};  // if set, all messages queue for this long each
    Clock::time_point busy_until;
    bool can_withdraw = true;
    Clock::duration driver_timeout = 10s;  // ends a request that cannot be withdrawn
    bool drops_connects = false;           // as a firewall that lets only probes through to Soft-iWARP
    std::set<int> dead_routes;             // by local port
    std::set<int> dataless_routes;         // which carry handshakes, as a side channel does, and nothing else
    std::uint64_t last_id = 0;
    std::map<std::uint64_t, FakeAttempt*> attempts;
    std::map<std::uint64_t, FakeConnection*> connections_by_key;
    std::map<std::string, Process*> hosts;
};

struct FakeConnection final : Connection {
    FakeConnection(Process& process, const ConnectionKey& connection_key,
                   const ConnectionEnds& connection_ends);
    ~FakeConnection() override;

    ibv_qp* queue_pair() override { return nullptr; }
    PrivateData local_private_data() override {
        return std::bit_cast<PrivateData>(std::array<std::uint64_t, 3>{id});
    }
    bool accept_private_data(const PrivateData& private_data) override {
        EXPECT_EQ(partner, 0U) << "got private data twice";
        partner = std::bit_cast<std::array<std::uint64_t, 3>>(private_data)[0];
        return true;
    }
    bool begin_proof() override;
    bool is_proven() override { return has_proof; }
    void start(const ConnectionTerms& /*terms*/) override {
        EXPECT_NE(partner, 0U);
        EXPECT_FALSE(std::exchange(is_started, true)) << "started twice";
    }
    [[nodiscard]] bool is_healthy() const;

    Process& owner;
    ConnectionKey key;
    ConnectionEnds ends;
    std::uint64_t id;
    std::uint64_t partner = 0;
    bool has_proof = false;
    bool is_started = false;
    bool is_set_aside = false;
    bool may_end = false;
};

struct FakeAttempt final : Attempt {
    FakeAttempt(Process& process, int route);
    ~FakeAttempt() override;

    void attach(ibv_qp* /*queue_pair*/) override {}
    void request(const Handshake& request) override;
    void take_reply(const Handshake& reply) override;
    void confirm() override;
    void accept(const Handshake& reply) override { answer(reply); }
    void reject(const Handshake& reject) override { answer(reject); }
    [[nodiscard]] bool can_withdraw() const override { return network.can_withdraw || !asked; }
    [[nodiscard]] bool is_request_sent() const override { return !network.drops_connects; }
    void answer(const Handshake& handshake);
    void end_later(AttemptError cause);

    Process& owner;
    Network& network;
    std::uint64_t id;
    std::uint64_t other_end = 0;
    std::string host;
    std::optional<Clock::time_point> asked;  // while unanswered
    bool has_rejected = false;
};

struct Process final : Connector, ConnectionOwner, Log {
    static constexpr int kPorts = 2;

    Process(Network& net, std::uint32_t rank, Clock::duration timeout = 60s) : network(net), name{7, rank} {
        device.limits.max_qp_rd_atom = device.limits.max_qp_init_rd_atom = 4 + static_cast<int>(rank % 3);
        modex->host = "host" + std::to_string(rank);
        modex->token = 1000 + rank;
        modex->answer_token = 5000 + rank;
        for (int index = 0; index < kPorts; ++index) {
            Port& port = fabric.ports.emplace_back();
            port.device = &device;
            port.device_name = "fake" + std::to_string(index);
            port.number = 1;
            port.index = index;
            port.kind = PortKind::kRoce;
            modex->ports.push_back(port);
        }
        network.hosts[modex->host] = this;
        machine = std::make_unique<StateMachine>(name, *modex, timeout, network.loop, routes, *this, *this);
    }
    ~Process() override { exit(); }

    void exit() {
        is_exiting = true;
        machine.reset();
    }
    void connect(PeerName peer, const std::shared_ptr<const ModexEntry>& peer_modex) {
        const std::vector<Path> both{{this, {0, 0, 0, 0, true}}, {this, {1, 1, 0, 0, true}}};
        machine->connect({peer, 0}, PathList(fabric, peer_modex, both));
    }
    void connect(const Process& peer) {
        connect(&peer == this ? name.loopback_name() : peer.name, peer.modex);
    }
    [[nodiscard]] FakeConnection* connection_to(PeerName peer) const {
        return connections_by_key.contains({peer, 0}) ? connections_by_key.at({peer, 0}) : nullptr;
    }
    [[nodiscard]] bool is_joined_to(PeerName peer) const {
        return connection_to(peer) != nullptr && connection_to(peer)->is_healthy();
    }
    void drop(PeerName peer) {
        connection_to(peer)->may_end = true;
        machine->drop({peer, 0}, connection_to(peer)->ends.id);
    }
    void when_running(const std::function<void()>& action) {
        network.loop.after(std::max(stopped_until - network.loop.now(), Clock::duration{}), action);
    }

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kRdmacm; }
    void listen(const Port& /*port*/, ModexEntry& /*modex*/) override {}
    void stop_listening() override {}
    std::vector<Path> paths(const Route& /*route*/, const ModexEntry& /*peer*/) override { return {}; }
    [[nodiscard]] std::string describe(const Path& /*path*/, const ModexEntry& /*peer*/) const override {
        return "here to there";
    }
    std::unique_ptr<Attempt> resolve(const Path& path, const ModexEntry& peer) override {
        auto attempt = std::make_unique<FakeAttempt>(*this, path.route.local_port);
        attempt->host = peer.host;
        network.tell(-1, attempt->id, [this](FakeAttempt& same) { machine->on_resolved(same); });
        ++resolutions;
        return attempt;
    }
    std::unique_ptr<Attempt> probe_host(const Path& path, const ModexEntry& /*peer*/) override {
        auto attempt = std::make_unique<FakeAttempt>(*this, path.route.local_port);
        attempt->end_later(AttemptError::kNobodyListens);
        ++probes;
        return attempt;
    }

    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override {
        if (network.chance(network.shortage)) throw Error("no queue pair");
        ++opened;
        return std::make_unique<FakeConnection>(*this, key, ends);
    }
    void set_aside(Connection& connection) override {
        auto& fake = static_cast<FakeConnection&>(connection);
        fake.is_set_aside = true;
        connections_by_key.erase(fake.key);
    }
    void lost(const ConnectionKey& key, const std::string& /*reason*/) override {
        EXPECT_FALSE(connections_by_key.contains(key));
        ++losses;
        if (on_lost) on_lost(key.peer);
    }
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override {
        EXPECT_FALSE(connections_by_key.contains(key));
        failures.push_back(failure);
    }
    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& line) override { warnings.push_back(line); }

    Network& network;
    PeerName name;
    Device device;
    Fabric fabric;
    std::shared_ptr<ModexEntry> modex = std::make_shared<ModexEntry>();
    std::map<ConnectionKey, FakeConnection*> connections_by_key;
    std::function<void(PeerName)> on_lost;
    std::vector<ConnectFailure> failures;
    std::vector<std::string> warnings;
    std::vector<Handshake> requests;
    Handshake last_reply;
    int resolutions = 0;
    int probes = 0;
    int opened = 0;
    int losses = 0;
    bool is_exiting = false;
    Clock::time_point stopped_until;
    RouteMemory routes{network.loop};
    std::unique_ptr<StateMachine> machine;
};

inline FakeConnection::FakeConnection(Process& process, const ConnectionKey& connection_key,
                                      const ConnectionEnds& connection_ends)
    : owner(process), key(connection_key), ends(connection_ends), id(++process.network.last_id) {
    EXPECT_TRUE(owner.connections_by_key.emplace(key, this).second) << "two connections for one key";
    owner.network.connections_by_key[id] = this;
}

inline FakeConnection::~FakeConnection() {
    EXPECT_TRUE(!is_healthy() || may_end || owner.is_exiting) << "a healthy connection was replaced";
    if (!is_set_aside) owner.connections_by_key.erase(key);
    owner.network.connections_by_key.erase(id);
}

inline bool FakeConnection::begin_proof() {
    Network& network = owner.network;
    if (network.dataless_routes.contains(ends.local_port->index)) return true;
    // The adapters answer and resend by themselves, so neither a busy host nor a lost handshake matters.
    network.loop.after(network.up_to(1ms), [&network, own = id] {
        if (!network.connections_by_key.contains(own)) return;
        FakeConnection& same = *network.connections_by_key.at(own);
        same.has_proof = network.connections_by_key.contains(same.partner);
        if (same.has_proof) same.owner.machine->note_traffic(ConnectionKey(same.key), same.ends.id);
    });
    return true;
}

inline bool FakeConnection::is_healthy() const {
    const auto found = owner.network.connections_by_key.find(partner);
    return is_started && found != owner.network.connections_by_key.end() && found->second->is_started &&
           found->second->partner == id;
}

inline FakeAttempt::FakeAttempt(Process& process, int route)
    : Attempt(ConnectorKind::kRdmacm, process.fabric.ports[route]),
      owner(process),
      network(process.network),
      id(++network.last_id) {
    network.attempts[id] = this;
}

inline FakeAttempt::~FakeAttempt() {
    EXPECT_TRUE(can_withdraw() || owner.is_exiting) << "cancelled a request that cannot be withdrawn";
    network.attempts.erase(id);
    if (has_rejected) return;
    network.tell(port.index, other_end, [from = id](FakeAttempt& other) {
        if (other.other_end == from)
            other.owner.machine->on_ended(other, AttemptError::kDisconnected, "disconnected");
    });
}

inline void FakeAttempt::end_later(AttemptError cause) {
    network.tell(port.index, id, [cause](FakeAttempt& same) {
        same.asked.reset();
        same.owner.machine->on_ended(same, cause, "nobody listens");
    });
}

inline void FakeAttempt::request(const Handshake& request) {
    if (network.drops_connects) {
        network.loop.after(1300ms, [&net = network, attempt = id] {
            net.tell(-1, attempt, [](FakeAttempt& same) {
                same.owner.machine->on_ended(same, AttemptError::kNoAnswer, "timed out");
            });
        });
        return;
    }
    asked = network.loop.now();
    if (!network.can_withdraw) {
        network.loop.after(network.driver_timeout, [&net = network, attempt = id] {
            if (!net.attempts.contains(attempt)) return;
            FakeAttempt& same = *net.attempts.at(attempt);
            if (std::exchange(same.asked, std::nullopt))
                same.owner.machine->on_ended(same, AttemptError::kNoAnswer, "timed out");
        });
    }
    owner.requests.push_back(request);
    Process& target = *network.hosts.at(host);
    if (!target.machine) return end_later(AttemptError::kNobodyListens);
    network.carry(port.index, [&target, route = port.index, from = id, bytes = encode(request)] {
        target.when_running([=, &target] {
            if (!target.machine) return;
            auto attempt = std::make_unique<FakeAttempt>(target, route);
            attempt->other_end = from;
            target.machine->on_request(std::move(attempt), parse_handshake(bytes).value_or(Handshake{}));
        });
    });
}

inline void FakeAttempt::answer(const Handshake& handshake) {
    has_rejected = handshake.kind == Handshake::Kind::kReject;
    network.tell(port.index, other_end, [from = id, bytes = encode(handshake)](FakeAttempt& initiator) {
        if (std::exchange(initiator.asked, std::nullopt)) initiator.other_end = from;
        initiator.owner.machine->on_answer(initiator, parse_handshake(bytes).value_or(Handshake{}));
    });
}

inline void FakeAttempt::take_reply(const Handshake& reply) { owner.last_reply = reply; }

inline void FakeAttempt::confirm() {
    network.tell(port.index, other_end,
                 [](FakeAttempt& acceptor) { acceptor.owner.machine->on_confirmed(acceptor); });
}

}  // namespace btl_rdma::cpc::fake
