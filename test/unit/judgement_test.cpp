#include "tools/check/judgement.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "test/unit/made_up_cluster.hpp"

namespace btl_rdma::tools {
namespace {

constexpr Standards kStrict{.is_strict = true};
constexpr Standards kLongRun{.is_long_run = true};

// "n3 slow, n4 degraded"
std::string named(const Observations& seen, const Standards& standards = {}) {
    std::string text;
    for (const Verdict& verdict : judge(seen, standards).verdicts) {
        if (verdict.health == Health::kOk) continue;
        text += (text.empty() ? "" : ", ") + seen.hosts[verdict.host].name + " " + to_string(verdict.health);
    }
    return text;
}

std::string first_reason(const Observations& seen) { return judge(seen, {}).verdicts.front().reason; }

TEST(Verdicts, AManagementPortIsNeitherSlowNorARail) {
    MadeUpCluster cluster(8, 2);
    cluster.add_rail(10000);
    cluster.take_down({3, 2});
    EXPECT_EQ(named(cluster, kStrict), "");
    EXPECT_EQ(judge(cluster, kStrict).unused, std::vector<std::string>{"n4 mlx5_2:1: the port is down"});
}

TEST(Verdicts, AHostWhoseLinksAreAllSlowIsOneHostAtAnySize) {
    for (const std::uint32_t hosts : {3, 4, 8, 33, 500}) {
        MadeUpCluster cluster(hosts, 2);
        cluster.slow_down({2, 0});
        cluster.slow_down({2, 1});
        EXPECT_EQ(named(cluster), "n3 slow") << hosts;
        EXPECT_FALSE(judge(cluster, {}).passes());
    }
}

TEST(Verdicts, AFewBadPortsAnywhereAreNamedAndNoOthers) {
    std::mt19937 random(1);
    for (int trial = 0; trial < 100; ++trial) {
        const std::uint32_t hosts = 8 + random() % 60;
        MadeUpCluster cluster(hosts, 2);
        std::set<std::uint32_t> spoilt, blamed;
        while (spoilt.size() < 2) {
            const End end{static_cast<std::uint32_t>(random() % hosts),
                          static_cast<std::uint8_t>(random() % 2)};
            spoilt.insert(end.host);
            random() % 2 == 0 ? cluster.slow_down(end) : cluster.for_links_at(end, MadeUpCluster::cut);
        }
        for (const Verdict& verdict : judge(cluster, {}).verdicts) {
            if (verdict.health != Health::kOk) blamed.insert(verdict.host);
        }
        EXPECT_EQ(blamed, spoilt) << "trial " << trial;
    }
}

TEST(Verdicts, OneBadLinkNamesBothEndsAndSaysSo) {
    MadeUpCluster cluster(8, 1);
    MadeUpCluster::cut(cluster.links.front());
    EXPECT_EQ(named(cluster), "n1 broken, n2 broken");
    EXPECT_EQ(first_reason(cluster),
              "its link to n2 on mlx5_0:1 is broken, and nothing shows which end is at fault.");
}

TEST(Verdicts, ADeadSwitchIsOneFindingThatBlamesNoPort) {
    MadeUpCluster cluster(500, 2);
    for (Link& link : cluster.links) {
        if (link.from.port == 1) MadeUpCluster::cut(link);
    }
    const Judgement judgement = judge(cluster, {});
    EXPECT_EQ(judgement.groups(cluster).size(), 1U);
    EXPECT_TRUE(std::ranges::none_of(judgement.blames, &Blame::is_placed));
}

TEST(Verdicts, AFlappingPortExplainsItsLinksAndItsPartnersLosses) {
    MadeUpCluster cluster(8, 1);
    cluster.record({1, 0}).outages = 3;
    cluster.links.front().note_failure("no answer");
    cluster.raise({0, 0}, "local_ack_timeout_err", 90);
    EXPECT_EQ(named(cluster, kLongRun), "n2 flapping");
    EXPECT_EQ(first_reason(cluster),
              "mlx5_0:1 went down 3 times during the check; 1 of its 7 links on mlx5_0:1 failed for a time.");
}

TEST(Verdicts, LinksThatFailAndWorkAgainShowAFlappingPortWithNoEvent) {
    MadeUpCluster cluster(8, 1);
    for (Link& link : std::span(cluster.links).first(3)) {
        link.note_failure("no answer");
        link.note_success(link.speed());
    }
    EXPECT_EQ(named(cluster), "n1 flapping");
}

TEST(Verdicts, WrongDataIsNeverForgiven) {
    MadeUpCluster cluster(4, 1);
    cluster.for_links_at({3, 0}, [](Link& link) {
        link.note_failure("data came back wrong", true);
        link.note_failure("no answer");
        link.note_success(link.speed());
    });
    EXPECT_EQ(named(cluster), "n4 corrupt");
    EXPECT_EQ(cluster.links.back().failure, "data came back wrong");
}

TEST(Verdicts, FewerRailsFailOnlyWhenStrict) {
    MadeUpCluster cluster(3, 2);
    cluster.take_down({1, 1});
    EXPECT_EQ(first_reason(cluster), "it has 1 rail where other hosts have 2 (mlx5_1:1: the port is down).");
    EXPECT_TRUE(judge(cluster, {}).passes());
    EXPECT_FALSE(judge(cluster, kStrict).passes());
    cluster.take_down({2, 1});
    EXPECT_EQ(named(cluster), "n2 degraded, n3 degraded");
    cluster.take_down({0, 1});
    EXPECT_EQ(named(cluster, kStrict), "");
    EXPECT_EQ(judge(cluster, {}).unused,
              std::vector<std::string>{"mlx5_1:1: the port is down (on every host)"});
}

TEST(Verdicts, AMissingAdapterAndAPortThatReachesNobodyAreNoRails) {
    MadeUpCluster cluster(8, 2);
    cluster.take_down({4, 1});
    cluster.record({4, 1}).use = PortUse::kUsed;
    EXPECT_EQ(named(cluster), "n5 degraded");
    EXPECT_EQ(first_reason(cluster),
              "it has 1 rail where other hosts have 2 (mlx5_1:1 reaches no other host).");
    cluster.hosts[4].ports.pop_back();
    EXPECT_EQ(first_reason(cluster), "it has 1 rail where other hosts have 2 (mlx5_1:1 is missing).");
}

TEST(Verdicts, OneHostWithAFurtherAdapterIsNoFaultOfTheRest) {
    MadeUpCluster cluster(8, 1);
    cluster.hosts[0].ports.push_back(cluster.record({0, 0}));
    cluster.record({0, 1}).name = "mlx5_1:1";
    EXPECT_EQ(named(cluster, kStrict), "");
}

TEST(Verdicts, APortBelowTheOthersRateIsDegraded) {
    MadeUpCluster cluster(8, 1);
    cluster.record({5, 0}).megabits_per_second = 100000;
    EXPECT_EQ(first_reason(cluster), "mlx5_0:1 runs at 100 Gbit/s where other hosts have 200 Gbit/s.");
    EXPECT_FALSE(judge(cluster, kStrict).passes());
}

TEST(Verdicts, AHostWithNoUsablePortAlwaysFails) {
    MadeUpCluster pair(2, 1);
    pair.take_down({1, 0});
    EXPECT_EQ(named(pair), "n2 unusable, n1 unchecked");
    EXPECT_FALSE(judge(pair, {}).passes());
    pair.take_down({0, 0});
    EXPECT_EQ(named(pair), "n1 unusable, n2 unusable");
}

TEST(Verdicts, ErrorsFailALongRunAndOnlyALoneLossBlamesAPort) {
    MadeUpCluster cluster(8, 1);
    for (std::uint32_t host = 0; host < 8; ++host) cluster.raise({host, 0}, "packet_seq_err", 10);
    EXPECT_EQ(named(cluster, kLongRun), "");
    EXPECT_EQ(judge(cluster, kLongRun).notes.size(), 1U);
    cluster.raise({6, 0}, "out_of_sequence", 70);
    EXPECT_EQ(named(cluster, kLongRun), "n7 errors");
    cluster.raise({2, 0}, "symbol_error", 1);
    EXPECT_EQ(named(cluster, kLongRun), "n3 errors");
    EXPECT_FALSE(judge(cluster, kLongRun).passes());
    EXPECT_TRUE(judge(cluster, {}).passes());
}

TEST(Verdicts, AFewLostPacketsBlameNobodyAndALowRateDoesNotHideMany) {
    MadeUpCluster cluster(8, 1);
    cluster.raise({6, 0}, "out_of_sequence", 3);
    EXPECT_EQ(named(cluster, kLongRun), "");
    cluster.raise({6, 0}, "packet_seq_err", 500);
    cluster.record({5, 0}).megabits_per_second = 100000;
    EXPECT_EQ(named(cluster, kLongRun), "n7 errors, n6 degraded");
}

TEST(Verdicts, ASparePortWithACableOnOneHostIsNoFaultOfTheRest) {
    MadeUpCluster cluster(8, 2);
    for (std::uint32_t host = 1; host < 8; ++host) cluster.take_down({host, 1});
    EXPECT_EQ(named(cluster, kStrict), "");
}

TEST(Verdicts, TheWorstComesFirst) {
    MadeUpCluster cluster(12, 2);
    cluster.take_down({0, 1});
    cluster.slow_down({1, 0});
    cluster.record({2, 0}).outages = 2;
    cluster.record({3, 0}).is_down = true;
    cluster.take_down({4, 1});
    cluster.take_down({4, 0});
    EXPECT_EQ(named(cluster), "n5 unusable, n4 broken, n3 flapping, n2 slow, n1 degraded");
}

std::vector<Meeting> second_looks(const Observations& seen) {
    return plan_second_looks(seen, grade_links(seen, 0));
}

TEST(SecondLooks, ClearALinkThatWasSlowOnce) {
    MadeUpCluster cluster(8, 2);
    Link& link = cluster.links.back();
    const Speed usual = std::exchange(link.latest.front(), {50, 100});
    ASSERT_EQ(second_looks(cluster).size(), 1U);
    EXPECT_EQ(second_looks(cluster).front().ports, 2);
    link.note_success(usual);
    EXPECT_TRUE(second_looks(cluster).empty());
    EXPECT_EQ(named(cluster), "");
}

TEST(SecondLooks, GoOnLongerForALoneSlowLinkThanForASlowHost) {
    MadeUpCluster cluster(8, 1);
    cluster.slow_down({0, 0});
    cluster.links.back().latest.fill({2, 1000});
    for (Link& link : cluster.links) link.second_looks = 2;
    ASSERT_EQ(second_looks(cluster).size(), 1U);
    EXPECT_EQ(second_looks(cluster).front().from, 6U);
    cluster.links.back().second_looks = 6;
    EXPECT_TRUE(second_looks(cluster).empty());
}

TEST(SecondLooks, SpendOnlyTwoTimeOutsOnABrokenPort) {
    MadeUpCluster cluster(32, 1);
    cluster.for_links_at({0, 0}, MadeUpCluster::cut);
    const std::vector<Meeting> meetings = second_looks(cluster);
    ASSERT_EQ(meetings.size(), 2U);
    EXPECT_NE(meetings[0].round, meetings[1].round);
    for (Link& link : std::span(cluster.links).first(2)) ++link.second_looks;
    EXPECT_TRUE(second_looks(cluster).empty());
}

TEST(Rounds, HoldAllPairsWithEachHostOnceInARound) {
    for (const std::uint32_t hosts : {2, 33, 100}) {
        std::set<std::pair<std::uint32_t, std::uint32_t>> pairs, busy;
        for (const Meeting& each : plan_rounds(hosts, true).meetings) {
            pairs.insert(std::minmax(each.from, each.to));
            EXPECT_TRUE(busy.emplace(each.round, each.from).second &&
                        busy.emplace(each.round, each.to).second);
        }
        EXPECT_EQ(pairs.size(), hosts * (hosts - 1) / 2);
    }
}

}  // namespace
}  // namespace btl_rdma::tools
