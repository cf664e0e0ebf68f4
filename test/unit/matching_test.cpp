// The matching engine, between the fake hosts of matching_network.hpp.
#include <gtest/gtest.h>

#include <list>

#include "test/unit/matching_network.hpp"
#include "test/unit/matching_sequence.hpp"

namespace btl_rdma::matching::fake {
namespace {

constexpr std::size_t kSmall = 40;
constexpr std::size_t kLarge = 1000;
constexpr SendOptions kSynchronous{.is_synchronous = true};
constexpr SendOptions kPacked{.is_packed = true};
constexpr ContextName kName{1, 2};

TEST(Matching, AgreesWithANaiveMatcherOverSeededSequences) {
    constexpr std::uint32_t kSequences = 100'000;
    BiasedLock lock(Threading::kMultiple);
    lock.become_service_thread();
    const ServiceGuard service(lock);
    const auto sights = compare_sequences(kSequences, service);
    ASSERT_FALSE(sights.empty());
    for (const auto& [sight, sequences] : sights) EXPECT_GT(sequences, kSequences / 50) << sight;
}

// Three ranks that share a communicator. The operations outlast the engines.
struct Job {
    explicit Job(const NetworkSettings& settings = {}) : network(settings) {
        for (std::uint32_t rank = 0; rank < kProcesses; ++rank) world[rank] = &network[rank].add_context(0);
    }
    // These two let all that follows from the call happen.
    Sending& send(Context& from, std::uint32_t to, std::int32_t tag, std::size_t size,
                  SendOptions options = {}) {
        Sending& made = start_send(from, to, tag, size, options);
        network.settle();
        return made;
    }
    Receiving& receive(Context& at, std::int32_t source, std::int32_t tag, std::size_t room = kLarge) {
        Receiving& made = receives.emplace_back(source, tag, room);
        network[at.rank].post(at, made);
        network.settle();
        return made;
    }
    Sending& start_send(Context& from, std::uint32_t to, std::int32_t tag, std::size_t size,
                        SendOptions options = {}) {
        Sending& made = sends.emplace_back(size, sends.size(), options);
        network[from.rank].send(from, to, tag, made);
        return made;
    }
    [[nodiscard]] std::size_t ended_sends() const {
        return std::ranges::count_if(sends, &Sending::has_ended);
    }
    std::size_t packets(Kind kind) { return network.tally.of(kind); }

    std::list<Sending> sends;
    std::list<Receiving> receives;
    Network network;
    std::array<Context*, kProcesses> world{};
};

TEST(Matching, ReadsALongMessageInChunksThatDouble) {
    constexpr std::size_t kSize = (16 << 20) + 5;
    Job job({.most_fetch_bytes = SIZE_MAX});
    const Sending& send = job.send(*job.world[1], 0, 0, kSize);
    EXPECT_TRUE(job.receive(*job.world[0], 1, 0, kSize).holds(send));
    EXPECT_EQ(job.network.tally.fetches, 4U);
    EXPECT_EQ(job.packets(Kind::kRequest) + job.packets(Kind::kDone), 2U);
    EXPECT_EQ(job.packets(Kind::kPull), 0U);
}

TEST(Matching, EndsTheJobAtAMessageFromNoRankOfTheCommunicator) {
    Job job;
    const Envelope envelope{kProcesses, 0, 0, 0};
    const Bytes bytes = bytes_of(envelope);
    job.network.inject({1, 0, Kind::kEager, bytes.size(), {bytes.begin(), bytes.end()}});
    EXPECT_THROW(job.network.settle(), std::runtime_error);
}

// Rank 1 has sent rank 0 twice as many messages as its limit has room for.
class MatchingFlood : public testing::Test {
  protected:
    static constexpr std::size_t kRoom = 10;

    MatchingFlood() {
        for (std::size_t i = 0; i < 2 * kRoom; ++i) job_.send(*job_.world[1], 0, 0, kSmall);
    }
    void TearDown() override { free_communicator(); }
    void free_communicator() {
        if (Context* const context = std::exchange(job_.world[0], nullptr)) job_.network[0].remove(*context);
        job_.network.settle();
    }

    Job job_{{.unexpected_limit = kRoom * (sizeof(Held) + kSmall)}};
};

TEST_F(MatchingFlood, StaysAtItsSenderAboveTheLimit) {
    EXPECT_TRUE(job_.network[1].is_throttled_by(0));
    EXPECT_EQ(job_.ended_sends(), kRoom + 1);
    EXPECT_EQ(job_.packets(Kind::kEager), kRoom + 1);
    EXPECT_EQ(job_.packets(Kind::kThrottle), 1U);
}

TEST_F(MatchingFlood, DoesNotHoldUpAMessageWhoseReceiveIsPosted) {
    for (const std::size_t size : {std::size_t{0}, kSmall, kLarge}) {
        const Receiving& receive = job_.receive(*job_.world[0], 1, 7);
        const Sending& send = job_.send(*job_.world[1], 0, 7, size);
        EXPECT_TRUE(receive.holds(send));
        EXPECT_TRUE(send.has_ended_as(Outcome::kDone));
    }
    EXPECT_TRUE(job_.network[1].is_throttled_by(0));
}

TEST_F(MatchingFlood, LeavesItsSendersOtherPeersAndTheOtherSendersAlone) {
    EXPECT_TRUE(job_.send(*job_.world[1], 2, 0, kSmall).has_ended);
    job_.receive(*job_.world[0], 2, 0);
    EXPECT_TRUE(job_.send(*job_.world[2], 0, 0, kSmall).has_ended);
    EXPECT_FALSE(job_.network[2].is_throttled_by(0));
}

TEST_F(MatchingFlood, ArrivesInOrderAndThenSendsAreEagerAgain) {
    for (const Sending& send : job_.sends) EXPECT_TRUE(job_.receive(*job_.world[0], kAny, kAny).holds(send));
    EXPECT_EQ(job_.ended_sends(), 2 * kRoom);
    EXPECT_TRUE(job_.send(*job_.world[1], 0, 0, kSmall).has_ended);
}

TEST_F(MatchingFlood, IsNoLongerCountedOnceItsCommunicatorIsFreed) {
    free_communicator();
    EXPECT_FALSE(job_.network[1].is_throttled_by(0));
}

TEST(Matching, ThrottlesSendsThatWereAllStartedBeforeTheFirstArrived) {
    constexpr std::size_t kSize = 60'000;
    Job job({.unexpected_limit = 4 * kSize, .most_eager_bytes = 64 << 10, .most_fetch_bytes = SIZE_MAX});
    for (int i = 0; i < 200; ++i) job.start_send(*job.world[1], 0, 0, kSize);
    job.network.settle();
    EXPECT_LT(job.packets(Kind::kEager), 50U);
    for (const Sending& send : job.sends) EXPECT_TRUE(job.receive(*job.world[0], 1, 0, kSize).holds(send));
}

TEST(MatchingNames, AreSentOnlyUntilTheReceiverHasToldItsNumber) {
    Job job;
    Context& at_0 = job.network[0].add_context(5, kName);
    Context& at_1 = job.network[1].add_context(6, kName);
    job.start_send(at_1, 0, 0, kSmall);
    job.send(at_1, 0, 0, kLarge);
    EXPECT_EQ(job.packets(Kind::kNamed), 3U);  // and one is the introduction
    job.send(at_1, 0, 0, kSmall);
    for (const Sending& send : job.sends) EXPECT_TRUE(job.receive(at_0, 1, 0).holds(send));
    const Sending& answer = job.send(at_0, 1, 0, kSmall);
    EXPECT_TRUE(job.receive(at_1, 0, 0).holds(answer));
    EXPECT_EQ(job.packets(Kind::kNamed), 3U);
}

TEST(MatchingNames, KeepCommunicatorsApartWhoseNumbersAreCrossed) {
    constexpr ContextName kOther{1, 3};
    Job job;
    const std::array at_0{&job.network[0].add_context(5, kName), &job.network[0].add_context(6, kOther)};
    const std::array at_1{&job.network[1].add_context(6, kName), &job.network[1].add_context(5, kOther)};
    for (int round = 0; round < 2; ++round) {
        const Sending& first = job.send(*at_1[0], 0, 0, kSmall);
        const Sending& second = job.send(*at_1[1], 0, 0, kSmall);
        EXPECT_TRUE(job.receive(*at_0[1], kAny, kAny).holds(second));
        EXPECT_TRUE(job.receive(*at_0[0], kAny, kAny).holds(first));
    }
}

TEST(MatchingNames, AnIntroductionToAFreedCommunicatorIsDropped) {
    Job job;
    Context& at_1 = job.network[1].add_context(6, kName);
    const Sending& send = job.send(at_1, 0, 0, kSmall);
    job.network[1].remove(at_1);
    EXPECT_TRUE(job.receive(job.network[0].add_context(5, kName), 1, 0).holds(send));
    EXPECT_EQ(job.packets(Kind::kNamed), 2U);
}

TEST(MatchingStrays, WaitForTheirCommunicatorInOrder) {
    for (const std::optional<ContextName> name : {std::optional<ContextName>(), std::optional(kName)}) {
        Job job;
        Context& early = job.network[1].add_context(5, name);
        job.send(early, 0, 0, kSmall);
        job.send(early, 0, 0, kSmall, kSynchronous);
        job.send(early, 0, 0, kLarge);
        EXPECT_EQ(job.ended_sends(), 1U);
        EXPECT_FALSE(job.network[0].probe(job.network[0].add_context(4), kAny, kAny));
        Context& late = job.network[0].add_context(5, name);
        for (const Sending& send : job.sends) EXPECT_TRUE(job.receive(late, 1, kAny).holds(send));
        EXPECT_EQ(job.ended_sends(), 3U);
    }
}

TEST(MatchingStrays, OfAFreedCommunicatorDoNotReachItsSuccessor) {
    constexpr std::uint32_t kSuccessor = 5 + Context::kIndexMask + 1;
    Job job;
    job.network[0].remove(job.network[0].add_context(5));
    Context& freed = job.network[1].add_context(5);
    job.send(freed, 0, 0, kSmall);
    Context& successor = job.network[0].add_context(kSuccessor);
    job.send(freed, 0, 0, kSmall);
    job.network[1].remove(freed);
    const Sending& send = job.send(job.network[1].add_context(kSuccessor), 0, 0, kSmall);
    EXPECT_TRUE(job.receive(successor, kAny, kAny).holds(send));
    EXPECT_FALSE(job.network[0].probe(successor, kAny, kAny));
}

TEST(MatchingRevocation, RefusesMessagesThatAreHeldAndThoseThatFollow) {
    Job job;
    for (const bool is_first : {true, false}) {
        job.send(*job.world[1], 0, 0, kSmall);
        const Sending& synchronous = job.send(*job.world[1], 0, 0, kSmall, kSynchronous);
        const Sending& large = job.send(*job.world[1], 0, 0, kLarge);
        if (is_first) job.network[0].revoke(*job.world[0]);
        job.network.settle();
        EXPECT_TRUE(synchronous.has_ended_as(Outcome::kRevoked));
        EXPECT_TRUE(large.has_ended_as(Outcome::kRevoked));
        EXPECT_FALSE(job.network[0].probe(*job.world[0], kAny, kAny));
    }
    EXPECT_TRUE(job.network[1].is_at_rest());
}

TEST(MatchingRevocation, SparesTheTagsOfRecoveryAndOtherCommunicators) {
    Job job;
    Context& other = job.network[0].add_context(1);
    const Sending& elsewhere = job.send(job.network[1].add_context(1), 0, 0, kLarge);
    const Sending& before = job.send(*job.world[1], 0, -5, kLarge);
    job.network[0].revoke(*job.world[0]);
    job.send(*job.world[1], 0, 0, kSmall);
    const Sending& after = job.send(*job.world[1], 0, -5, kSmall);
    EXPECT_TRUE(job.receive(*job.world[0], 1, -5).holds(before));
    EXPECT_TRUE(job.receive(*job.world[0], 1, -5).holds(after));
    EXPECT_TRUE(job.receive(other, 1, 0).holds(elsewhere));
}

TEST(MatchingRevocation, GoesOnRefusingOnceTheCommunicatorIsFreedAndItsIndexIsUsedAgain) {
    constexpr std::uint32_t kSuccessor = Context::kIndexMask + 1;
    Job job;
    job.send(*job.world[1], 0, -5, kLarge);
    job.network[0].revoke(*job.world[0]);
    job.network[0].retire(*job.world[0]);
    job.send(*job.world[1], 0, 0, kLarge);
    Context& successor = job.network[0].add_context(kSuccessor);
    job.send(*job.world[1], 0, -5, kSmall, kSynchronous);
    for (const Sending& send : job.sends) EXPECT_TRUE(send.has_ended_as(Outcome::kRevoked));
    const Sending& send = job.send(job.network[2].add_context(kSuccessor), 0, 0, kSmall);
    EXPECT_TRUE(job.receive(successor, kAny, kAny).holds(send));
}

TEST(MatchingFailure, EndsTheSendsToThatPeerAlone) {
    Job job;
    job.send(*job.world[0], 1, 0, kSmall, kSynchronous);
    job.send(*job.world[0], 1, 0, kLarge);
    job.send(*job.world[0], 1, 0, kLarge, kPacked);
    Sending spared(kLarge, 9);
    job.network[0].send(*job.world[0], 2, 0, spared);
    job.network.kill(1);
    job.network[0].give_up_on(1);
    job.send(*job.world[0], 1, 0, kSmall);
    for (const Sending& send : job.sends) EXPECT_TRUE(send.has_ended_as(Outcome::kPeerFailed));
    EXPECT_TRUE(job.receive(*job.world[2], 0, 0).holds(spared));
    EXPECT_TRUE(job.network[0].is_at_rest());
}

TEST(MatchingFailure, IsLearntFromAParcelThatFails) {
    Job job;
    const Sending& waiting = job.send(*job.world[0], 1, 0, kLarge);
    job.network.kill(1);
    EXPECT_TRUE(job.send(*job.world[0], 1, 0, kSmall, kPacked).has_ended_as(Outcome::kPeerFailed));
    EXPECT_TRUE(waiting.has_ended_as(Outcome::kPeerFailed));
}

TEST(MatchingFailure, LeavesWhatHasArrivedWhole) {
    Job job;
    const Sending& small = job.send(*job.world[1], 0, 0, kSmall);
    job.send(*job.world[1], 0, 0, kLarge);
    job.network.kill(1);
    job.network[0].give_up_on(1);
    EXPECT_TRUE(job.receive(*job.world[0], 1, 0).holds(small));
    EXPECT_TRUE(job.receive(*job.world[0], 1, 0).has_ended_as(Outcome::kPeerFailed));
}

TEST(MatchingFailure, EndsARendezvousAtWhicheverStepItComes) {
    for (const SendOptions options : {SendOptions{}, kPacked}) {
        for (const std::uint32_t survivor : {0, 1}) {
            int failures = 0;
            for (bool is_over = false; !is_over; ++failures) {
                Job job;
                const Sending& send = job.send(*job.world[1], 0, 0, kLarge, options);
                Receiving receive(1, 0, kLarge);
                job.network[0].post(*job.world[0], receive);
                for (int step = 0; step < failures; ++step) job.network.step();
                const bool has_ended = survivor == 0 ? receive.has_ended : send.has_ended;
                job.network.kill(1 - survivor);
                job.network[survivor].give_up_on(1 - survivor);
                job.network[1 - survivor].give_up_on(survivor);
                job.network.kill(survivor);
                job.network.settle();
                const Outcome expected = has_ended ? Outcome::kDone : Outcome::kPeerFailed;
                EXPECT_TRUE(survivor == 0 ? receive.has_ended_as(expected) : send.has_ended_as(expected))
                    << failures;
                EXPECT_TRUE(job.network[survivor].is_at_rest()) << failures;
                is_over = has_ended || failures > 200;
            }
            EXPECT_GT(failures, 5);
        }
    }
}

}  // namespace
}  // namespace btl_rdma::matching::fake
