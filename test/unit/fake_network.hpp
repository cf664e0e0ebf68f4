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
struct FakeCall;
struct FakeLink;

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
    void tell(int route, std::uint64_t call, const std::function<void(FakeCall&)>& event) {
        carry(route, [=, this] {
            if (calls.contains(call)) event(*calls.at(call));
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
    bool drops_connects = false;  // as a firewall that lets only probes through to Soft-iWARP
    std::set<int> dead_routes;    // by local port
    std::uint64_t last_id = 0;
    std::map<std::uint64_t, FakeCall*> calls;
    std::map<std::uint64_t, FakeLink*> links;
    std::map<std::string, Process*> hosts;
};

struct FakeLink final : Connection {
    FakeLink(Process& process, const ConnectionKey& link_key, const ConnectionEnds& link_ends);
    ~FakeLink() override;

    ibv_qp* queue_pair() override { return nullptr; }
    PrivateData local_private_data() override {
        return std::bit_cast<PrivateData>(std::array<std::uint64_t, 3>{id});
    }
    bool accept_private_data(const PrivateData& private_data) override {
        EXPECT_EQ(partner, 0U) << "met twice";
        partner = std::bit_cast<std::array<std::uint64_t, 3>>(private_data)[0];
        return true;
    }
    void start(std::uint8_t /*read_depth*/) override {
        EXPECT_NE(partner, 0U);
        EXPECT_FALSE(std::exchange(is_started, true)) << "started twice";
    }
    [[nodiscard]] bool is_healthy() const;

    Process& owner;
    ConnectionKey key;
    ConnectionEnds ends;
    std::uint64_t id;
    std::uint64_t partner = 0;
    bool is_started = false;
    bool may_end = false;
};

struct FakeCall final : Call {
    FakeCall(Process& process, int route);
    ~FakeCall() override;

    void attach(ibv_qp* /*queue_pair*/) override {}
    void request(const Handshake& request) override;
    void confirm(const Handshake& reply) override;
    void accept(const Handshake& reply) override { answer(reply); }
    void reject(const Handshake& reject) override { answer(reject); }
    [[nodiscard]] bool can_withdraw() const override { return network.can_withdraw || !asked; }
    [[nodiscard]] bool is_request_sent() const override { return !network.drops_connects; }
    void answer(const Handshake& handshake);
    void end_later(Ending ending);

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
        machine = std::make_unique<StateMachine>(name, modex->token, timeout, network.loop, *this, *this);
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
    [[nodiscard]] FakeLink* link_to(PeerName peer) const {
        return links.contains({peer, 0}) ? links.at({peer, 0}) : nullptr;
    }
    [[nodiscard]] bool is_joined_to(PeerName peer) const {
        return link_to(peer) != nullptr && link_to(peer)->is_healthy();
    }
    void drop(PeerName peer) {
        link_to(peer)->may_end = true;
        machine->drop({peer, 0}, link_to(peer)->ends.id);
    }
    void when_running(const std::function<void()>& action) {
        network.loop.after(std::max(stopped_until - network.loop.now(), Clock::duration{}), action);
    }

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kRdmacm; }
    void listen(const Port& /*port*/, ModexEntry& /*modex*/) override {}
    void stop_listening() override {}
    std::vector<Path> ways(const Route& /*route*/, const ModexEntry& /*peer*/) override { return {}; }
    [[nodiscard]] std::string describe(const Path& /*way*/, const ModexEntry& /*peer*/) const override {
        return "here to there";
    }
    std::unique_ptr<Call> dial(const Path& way, const ModexEntry& peer) override {
        auto call = std::make_unique<FakeCall>(*this, way.route.local_port);
        call->host = peer.host;
        network.tell(-1, call->id, [this](FakeCall& same) { machine->on_dialed(same); });
        ++dials;
        return call;
    }
    std::unique_ptr<Call> probe(const Path& way, const ModexEntry& /*peer*/) override {
        auto call = std::make_unique<FakeCall>(*this, way.route.local_port);
        call->end_later(Ending::kNobodyListens);
        return call;
    }

    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override {
        if (network.chance(network.shortage)) throw Error("no queue pair");
        ++opened;
        return std::make_unique<FakeLink>(*this, key, ends);
    }
    void lost(const ConnectionKey& key, const std::string& /*reason*/) override {
        EXPECT_FALSE(links.contains(key));
        ++losses;
        if (on_lost) on_lost(key.peer);
    }
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override {
        EXPECT_FALSE(links.contains(key));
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
    std::map<ConnectionKey, FakeLink*> links;
    std::function<void(PeerName)> on_lost;
    std::vector<ConnectFailure> failures;
    std::vector<std::string> warnings;
    std::vector<Handshake> requests;
    Handshake last_reply;
    int dials = 0;
    int opened = 0;
    int losses = 0;
    bool is_exiting = false;
    Clock::time_point stopped_until;
    std::unique_ptr<StateMachine> machine;
};

inline FakeLink::FakeLink(Process& process, const ConnectionKey& link_key, const ConnectionEnds& link_ends)
    : owner(process), key(link_key), ends(link_ends), id(++process.network.last_id) {
    EXPECT_TRUE(owner.links.emplace(key, this).second) << "two links for one key";
    owner.network.links[id] = this;
}

inline FakeLink::~FakeLink() {
    EXPECT_TRUE(!is_healthy() || may_end || owner.is_exiting) << "a healthy link was replaced";
    owner.links.erase(key);
    owner.network.links.erase(id);
}

inline bool FakeLink::is_healthy() const {
    const auto found = owner.network.links.find(partner);
    return is_started && found != owner.network.links.end() && found->second->is_started &&
           found->second->partner == id;
}

inline FakeCall::FakeCall(Process& process, int route)
    : Call(ConnectorKind::kRdmacm, process.fabric.ports[route]),
      owner(process),
      network(process.network),
      id(++network.last_id) {
    network.calls[id] = this;
}

inline FakeCall::~FakeCall() {
    if (!can_withdraw() && !owner.is_exiting) {
        EXPECT_GE(network.loop.now() - *asked, 10s) << "hung up on a request that cannot be withdrawn";
    }
    network.calls.erase(id);
    if (has_rejected) return;
    network.tell(port.index, other_end, [from = id](FakeCall& other) {
        if (other.other_end == from) other.owner.machine->on_ended(other, Ending::kHungUp, "hung up");
    });
}

inline void FakeCall::end_later(Ending ending) {
    network.tell(port.index, id, [ending](FakeCall& same) {
        same.asked.reset();
        same.owner.machine->on_ended(same, ending, "nobody listens");
    });
}

inline void FakeCall::request(const Handshake& request) {
    if (network.drops_connects) {
        network.loop.after(1300ms, [&net = network, call = id] {
            net.tell(-1, call, [](FakeCall& same) {
                same.owner.machine->on_ended(same, Ending::kNoAnswer, "timed out");
            });
        });
        return;
    }
    asked = network.loop.now();
    owner.requests.push_back(request);
    Process& target = *network.hosts.at(host);
    if (!target.machine) return end_later(Ending::kNobodyListens);
    network.carry(port.index, [&target, route = port.index, from = id, bytes = encode(request)] {
        target.when_running([=, &target] {
            if (!target.machine) return;
            auto call = std::make_unique<FakeCall>(target, route);
            call->other_end = from;
            target.machine->on_request(std::move(call), parse_handshake(bytes).value_or(Handshake{}));
        });
    });
}

inline void FakeCall::answer(const Handshake& handshake) {
    has_rejected = handshake.kind == Handshake::Kind::kReject;
    network.tell(port.index, other_end, [from = id, bytes = encode(handshake)](FakeCall& caller) {
        if (std::exchange(caller.asked, std::nullopt)) caller.other_end = from;
        caller.owner.machine->on_answer(caller, parse_handshake(bytes).value_or(Handshake{}));
    });
}

inline void FakeCall::confirm(const Handshake& reply) {
    owner.last_reply = reply;
    network.tell(port.index, other_end,
                 [](FakeCall& acceptor) { acceptor.owner.machine->on_confirmed(acceptor); });
}

}  // namespace btl_rdma::cpc::fake
