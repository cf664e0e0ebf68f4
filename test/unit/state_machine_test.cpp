#include <deque>

#include "test/unit/fake_network.hpp"

namespace btl_rdma::cpc::fake {
namespace {

using Cause = ConnectFailure::Cause;

class StateMachineTest : public testing::Test {
  protected:
    [[nodiscard]] bool are_joined() const { return first.is_joined_to(second.name); }

    Network network;
    Process first{network, 0};
    Process second{network, 1};
};

TEST_F(StateMachineTest, ConnectsToAPeerThatNeverHeardOfIt) {
    first.connect(second);
    first.connect(second);
    network.loop.run_for(10ms);
    EXPECT_TRUE(are_joined());
    EXPECT_EQ(first.opened + second.opened, 2);
    EXPECT_TRUE(network.loop.is_idle());
}

TEST_F(StateMachineTest, SettlesOnTheSmallerMtuAndReadDepth) {
    first.fabric.ports[0].mtu = IBV_MTU_4096;
    second.fabric.ports[0].mtu = IBV_MTU_512;
    first.connect(second);
    network.loop.run_for(10ms);
    EXPECT_EQ(first.last_reply.mtu, IBV_MTU_512);
    EXPECT_EQ(first.last_reply.read_depth, 4);
}

TEST_F(StateMachineTest, ConnectsToItselfFromEitherName) {
    for (const PeerName peer : {first.name.loopback_name(), first.name}) {
        first.connect(peer, first.modex);
        network.loop.run_for(10ms);
        ASSERT_TRUE(first.is_joined_to(first.name));
        EXPECT_TRUE(first.connection_to(peer)->ends.initiator);
        first.drop(peer);
        network.loop.run_for(10ms);
        EXPECT_TRUE(first.connections_by_key.empty());
    }
}

TEST_F(StateMachineTest, CrossedConnectsTakeNoLongerThanOne) {
    for (int round = 0; round < 100; ++round) {
        network.can_withdraw = round % 2 == 0;
        first.connect(second);
        second.connect(first);
        network.loop.run_for(15ms);
        ASSERT_TRUE(are_joined()) << round;
        first.drop(second.name);
        network.loop.run_for(10ms);
    }
}

TEST_F(StateMachineTest, RejectsAWrongTokenBeforeOpeningAnything) {
    auto forged = std::make_shared<ModexEntry>(*second.modex);
    forged->token ^= 1;
    first.connect(second.name, forged);
    network.loop.run_for(1s);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_EQ(first.failures[0].cause, Cause::kRefused);
    EXPECT_EQ(second.opened + second.losses, 0);
}

TEST_F(StateMachineTest, ANewerRequestReplacesAStaleConnectionAndAnOlderOneDoesNot) {
    first.connect(second);
    network.loop.run_for(10ms);
    network.loss = 1;
    first.drop(second.name);
    network.loss = 0;
    first.connect(second);
    network.loop.run_for(10ms);
    ASSERT_TRUE(are_joined());
    EXPECT_EQ(second.losses, 0);

    for (const Handshake& old : first.requests)
        second.machine->on_request(std::make_unique<FakeAttempt>(second, 0), old);
    network.loop.run_for(60s);
    EXPECT_TRUE(are_joined());
    EXPECT_EQ(second.opened, 2);
}

TEST_F(StateMachineTest, DroppingAnEarlierConnectionLeavesTheNewOne) {
    first.connect(second);
    network.loop.run_for(10ms);
    const std::uint64_t earlier = first.connection_to(second.name)->ends.id;
    first.drop(second.name);
    first.connect(second);
    network.loop.run_for(10ms);
    first.machine->drop({second.name, 0}, earlier);
    EXPECT_TRUE(are_joined());
    EXPECT_EQ(first.losses, 0);
}

TEST_F(StateMachineTest, FallsBackToTheNextRoute) {
    network.dead_routes = {0};
    first.connect(second);
    network.loop.run_for(4s);
    ASSERT_TRUE(are_joined());
    EXPECT_EQ(first.connection_to(second.name)->ends.local_port->index, 1);
}

TEST_F(StateMachineTest, AHandshakeAloneMakesNoConnection) {
    network.dataless_routes = {0};
    first.connect(second);
    network.loop.run_for(1900ms);
    EXPECT_FALSE(first.connection_to(second.name)->is_started ||
                 second.connection_to(first.name)->is_started);
    network.loop.run_for(200ms);
    ASSERT_TRUE(are_joined());
    EXPECT_EQ(first.connection_to(second.name)->ends.local_port->index, 1);
    EXPECT_TRUE(first.routes.doubted_since(*second.modex, {0, 0}));
    EXPECT_FALSE(first.routes.doubted_since(*second.modex, {1, 1}));
}

TEST_F(StateMachineTest, AProbeIsGivenUpWithItsRouteAndTheWaitsBetweenProbesGrow) {
    network.dataless_routes = {0};
    const Route route{0, 0, 0, 0, true};
    for (int turn = 0; turn < 1200; ++turn) {
        if (!first.machine->is_connecting({second.name, 1}) &&
            first.routes.take_turn_to_probe(*second.modex, route))
            first.machine->connect({second.name, 1}, PathList(first.fabric, second.modex, {{&first, route}}),
                                   Purpose::kProbe);
        network.loop.run_for(100ms);
    }
    EXPECT_GE(first.failures.size(), 12U);
    EXPECT_LE(first.failures.size(), 16U);
    EXPECT_EQ(first.failures.at(0).cause, Cause::kRouteFailed);
}

TEST_F(StateMachineTest, ARequestThatCannotBeWithdrawnHoldsNothingUp) {
    network.can_withdraw = false;
    network.driver_timeout = 360s;
    network.dead_routes = {0};
    first.connect(second);
    network.loop.run_for(4s);
    EXPECT_TRUE(are_joined());
    EXPECT_EQ(network.connections_by_key.size(), 3U);
    network.loop.run_for(360s);
    EXPECT_TRUE(are_joined());
    EXPECT_EQ(network.connections_by_key.size(), 2U);
}

TEST_F(StateMachineTest, AnAnswerThatOnlyEchoesTheTokenIsAStrangers) {
    auto known = std::make_shared<ModexEntry>(*second.modex);
    ModexEntry posing = *known;
    posing.answer_token = posing.token;
    second.machine =
        std::make_unique<StateMachine>(second.name, posing, 60s, network.loop, second.routes, second, second);
    first.connect(second.name, known);
    network.loop.run_for(1s);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_NE(first.failures[0].details.find("a stranger answered"), std::string::npos);
}

TEST_F(StateMachineTest, OneProbeSpeaksForAllLatePeersOfAHost) {
    second.stopped_until = network.loop.now() + 3s;
    for (std::uint16_t slot = 0; slot < 20; ++slot) {
        first.machine->connect({second.name, slot}, PathList(first.fabric, second.modex, {{&first, {}}}));
        network.loop.run_for(10ms);
    }
    network.loop.run_for(2s);
    EXPECT_EQ(first.probes, 1);
    first.exit();
}

TEST_F(StateMachineTest, ADeadLinkFailsAtTheTimeoutAndSaysWhy) {
    network.dead_routes = {0, 1};
    first.connect(second);
    network.loop.run_for(59s);
    EXPECT_TRUE(first.failures.empty());
    network.loop.run_for(2s);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_EQ(first.failures[0].cause, Cause::kTimedOut);
    for (const char* part :
         {"fake0:1 to fake0:1 on host1", "fake1:1", "rdmacm", "here to there", "no answer", "link is down"}) {
        EXPECT_NE(first.failures[0].details.find(part), std::string::npos) << part;
    }
    EXPECT_TRUE(network.attempts.empty());
    EXPECT_TRUE(network.loop.is_idle());
}

TEST_F(StateMachineTest, WaitsForAStoppedPeerAndSaysSoOnce) {
    network.dead_routes = {1};
    second.stopped_until = network.loop.now() + 1000s;
    first.connect(second);
    network.loop.run_for(100s);
    EXPECT_TRUE(first.warnings.empty());
    network.loop.run_for(920s);
    EXPECT_TRUE(are_joined());
    EXPECT_TRUE(first.failures.empty());
    EXPECT_EQ(first.warnings.size(), 1U);
}

TEST_F(StateMachineTest, WaitsForAStoppedPeerWithAShortTimeoutAndADeadRoute) {
    Process hasty(network, 2, 5s);
    network.dead_routes = {1};
    second.stopped_until = network.loop.now() + 90s;
    hasty.connect(second);
    network.loop.run_for(100s);
    EXPECT_TRUE(hasty.is_joined_to(second.name));
}

TEST_F(StateMachineTest, ALinkThatDiesUnderAStoppedPeerFailsInTime) {
    second.stopped_until = network.loop.now() + 1000s;
    first.connect(second);
    network.loop.run_for(90s);
    network.dead_routes = {0, 1};
    network.loop.run_for(70s);
    EXPECT_EQ(first.failures.size(), 1U);
}

TEST_F(StateMachineTest, ARequestThatNeverLeavesIsNotTakenForAStoppedPeer) {
    network.drops_connects = true;
    first.connect(second);
    network.loop.run_for(61s);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_EQ(first.failures[0].cause, Cause::kTimedOut);
}

TEST_F(StateMachineTest, BeingStoppedItselfIsNoTimeout) {
    first.connect(second);
    network.loop.skip(90s);
    network.loss = 1;
    network.loop.run_for(10ms);
    network.loss = 0;
    network.loop.run_for(10s);
    EXPECT_TRUE(are_joined());
}

TEST_F(StateMachineTest, APeerThatHasEndedIsGoneAtOnce) {
    second.exit();
    first.connect(second);
    network.loop.run_for(100ms);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_EQ(first.failures[0].cause, Cause::kPeerGone);
}

TEST_F(StateMachineTest, ALastingShortageEndsInATimeoutWithFewAttempts) {
    network.shortage = 1;
    first.connect(second);
    network.loop.run_for(61s);
    ASSERT_EQ(first.failures.size(), 1U);
    EXPECT_NE(first.failures[0].details.find("no queue pair"), std::string::npos);
    EXPECT_LT(first.resolutions, 150);
}

TEST_F(StateMachineTest, AbandonLeavesNothing) {
    network.dead_routes = {0, 1};
    first.connect(second);
    network.loop.run_for(2s);
    first.machine->abandon({second.name, 0});
    EXPECT_TRUE(network.attempts.empty());
    EXPECT_TRUE(network.loop.is_idle());
    EXPECT_TRUE(first.failures.empty());
}

TEST_F(StateMachineTest, CapsHandshakesButIsNotHeldUpByStoppedPeers) {
    std::deque<Process> peers;
    for (std::uint32_t rank = 2; rank < 202; ++rank) {
        Process& peer = peers.emplace_back(network, rank);
        if (rank < 2 + StateMachine::kMaxInFlight) peer.stopped_until = network.loop.now() + 1000s;
        first.connect(peer);
    }
    network.loop.run_for(500ms);
    EXPECT_EQ(first.resolutions, StateMachine::kMaxInFlight);
    network.loop.run_for(1s);
    EXPECT_TRUE(first.is_joined_to(peers.back().name));
    first.exit();
}

TEST_F(StateMachineTest, DoesNotAddToAStormByRetrying) {
    constexpr int kPeers = 400;
    network.bottleneck = 20ms;
    std::deque<Process> peers;
    for (int rank = 2; rank < 2 + kPeers; ++rank) first.connect(peers.emplace_back(network, rank));
    network.loop.run_for(60s);
    for (const Process& peer : peers) ASSERT_TRUE(first.is_joined_to(peer.name)) << peer.name.rank;
    EXPECT_EQ(first.resolutions, kPeers);
    first.exit();
}

TEST_F(StateMachineTest, IsQuickToFallBackAgainAfterAStorm) {
    network.bottleneck = 900ms;
    first.connect(second);
    network.loop.run_for(20s);
    ASSERT_TRUE(are_joined());
    network.bottleneck = {};
    network.dead_routes = {0};
    first.drop(second.name);
    first.connect(second);
    network.loop.run_for(4s);
    EXPECT_TRUE(are_joined());
}

// Three processes, each of which wants a connection to the others and to itself, through 30 s of faults.
class Schedule {
  public:
    explicit Schedule(unsigned seed) : network_(seed) {
        network_.loss = seed % 4 * 0.1;
        network_.lateness = seed / 4 % 4 * 0.1;
        network_.repetition = seed / 16 % 3 * 0.4;
        network_.shortage = seed / 48 % 2 * 0.1;
        network_.can_withdraw = seed / 96 % 2 == 0;
        for (std::uint32_t rank = 0; rank < 3; ++rank) {
            Process& process = processes_.emplace_back(network_, rank, 120s);
            process.on_lost = [this, &process](PeerName peer) { connect(process, peer); };
        }
    }

    void run() {
        each_key([this](Process& process, PeerName peer) {
            network_.loop.after(network_.up_to(3ms), [=, this, &process] { connect(process, peer); });
            if (network_.chance(0.5))
                network_.loop.after(network_.up_to(20s), [=, this, &process] { renew(process, peer); });
        });
        network_.loop.run_for(30s);
        network_.loss = network_.lateness = network_.repetition = network_.shortage = 0;
        network_.loop.run_for(100s);
        each_key([](Process& process, PeerName peer) { EXPECT_TRUE(process.is_joined_to(peer)); });
        EXPECT_TRUE(network_.loop.is_idle());
        EXPECT_EQ(network_.connections_by_key.size(), 12U);
        EXPECT_EQ(network_.attempts.size(), 12U);
        for (Process& process : processes_) {
            EXPECT_TRUE(process.failures.empty());
            process.exit();
        }
        EXPECT_TRUE(network_.connections_by_key.empty() && network_.attempts.empty());
    }

  private:
    void each_key(const std::function<void(Process&, PeerName)>& action) {
        for (Process& process : processes_) {
            for (const Process& peer : processes_) action(process, peer.name);
            action(process, process.name.loopback_name());
        }
    }
    void connect(Process& process, PeerName peer) {
        process.connect(peer, processes_[peer.rank & ~PeerName::kLoopbackBit].modex);
    }
    void renew(Process& process, PeerName peer) {
        const FakeConnection* connection = process.connection_to(peer);
        if (connection != nullptr && connection->is_started) process.drop(peer);
        connect(process, peer);
    }

    Network network_;
    std::deque<Process> processes_;
};

TEST(Schedules, AThousandEndWithOneConnectionPerPairAndNoLeak) {
    for (unsigned seed = 0; seed < 1000; ++seed) {
        Schedule(seed).run();
        ASSERT_FALSE(HasFailure()) << "seed " << seed;
    }
}

}  // namespace
}  // namespace btl_rdma::cpc::fake
