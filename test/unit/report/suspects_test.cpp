#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "test/unit/report/made_job.hpp"

namespace btl_rdma::report {
namespace {

TEST(Suspects, AFlappingPortIsNamedOnceAndItsPeersNever) {
    MadeJob job(8);
    job.port_down(3, "ib1:1", 5);
    for (const std::uint32_t peer : {1, 2, 4, 5, 6, 7, 8}) job.lose(peer, 3, "ib1:1");
    job.lose(1, 3, "ib0:1", Cause::kDisconnected);
    EXPECT_EQ(job.verdicts(), Lines{"port-down: n3/ib1:1"});
    EXPECT_EQ(findings_of(job.picture()).at(0).text,
              "Port ib1:1 on n3 went down 5 times, for 7.5 s in all, and connections with 7 other hosts "
              "broke 32 times.");
}

TEST(Suspects, SilentLossIsTracedToTheCommonEnd) {
    for (const std::uint32_t hosts : {3, 4, 8, 100}) {
        MadeJob job(hosts, 2);
        job.cut_from_all(2, "ib0:1");
        EXPECT_EQ(job.verdicts(), Lines{"common-port: n2/ib0:1"}) << hosts;
    }
}

TEST(Suspects, AConnectionThatBothEndsReportCountsOnce) {
    MadeJob job(3, 1);
    job.cut_from_all(2, "ib0:1");
    EXPECT_NE(findings_of(job.picture()).at(0).text.find("with 2 other hosts broke 2 times"),
              std::string::npos);
}

TEST(Suspects, TwoBadPortsAreBothNamed) {
    MadeJob job(8);
    job.cut_from_all(2, "ib0:1");
    job.cut_from_all(5, "ib0:1");
    EXPECT_EQ(job.verdicts(), (Lines{"common-port: n2/ib0:1", "common-port: n5/ib0:1"}));
    job.port_down(5, "ib0:1");
    EXPECT_EQ(job.verdicts(), (Lines{"port-down: n5/ib0:1", "common-port: n2/ib0:1"}));
}

TEST(Suspects, TwoBadPortsInARingAreNamedAtAnyDistance) {
    for (const std::uint32_t second : {4, 5, 6, 7}) {
        MadeJob job(9);
        for (const std::uint32_t bad : {3U, second}) {
            job.cut(bad - 1, bad, "ib0:1");
            job.cut(bad + 1, bad, "ib0:1");
        }
        EXPECT_EQ(job.verdicts(),
                  (Lines{"common-port: n3/ib0:1", "common-port: " + MadeJob::name(second) + "/ib0:1"}));
    }
}

TEST(Suspects, AStrayFaultDoesNotHideTheBadPort) {
    MadeJob job(8);
    job.cut_from_all(6, "ib0:1");
    job.cut(1, 2, "ib0:1");
    EXPECT_EQ(job.verdicts(), (Lines{"common-port: n6/ib0:1", "either-end: n1/ib0:1 n2/ib0:1"}));
}

TEST(Suspects, APortWhoseLinksBreakOftenStandsOutWhereAllBrokeOnce) {
    MadeJob job(8, 1);
    for (std::uint32_t host = 1; host <= 8; ++host) job.cut_from_all(host, "ib0:1");
    for (int time = 0; time < 100; ++time) job.cut_from_all(5, "ib0:1");
    EXPECT_EQ(job.verdicts().at(0), "common-port: n5/ib0:1");
}

TEST(Suspects, AWholeHostIsOneFinding) {
    MadeJob all(8);
    for (const char* port : {"ib0:1", "ib1:1"}) all.cut_from_all(4, port);
    EXPECT_EQ(all.verdicts(), Lines{"common-port: n4/ib0:1 n4/ib1:1"});
    EXPECT_NE(findings_of(all.picture()).at(0).advice.find("the host itself"), std::string::npos);

    MadeJob few(8);
    few.cut(3, 4, "ib0:1");
    few.cut(5, 4, "ib1:1");
    EXPECT_EQ(few.verdicts(), Lines{"common-port: n4/ib0:1 n4/ib1:1"});
}

TEST(Suspects, AHostThatDiedIsToldFromABadCable) {
    for (const std::uint32_t hosts : {2, 8}) {
        MadeJob job(hosts);
        job.cut_from_all(2, "ib0:1");
        std::erase_if(job.records, [](const Record& record) { return record.host == "n2"; });
        EXPECT_EQ(job.verdicts(), (Lines{"silent-host: n2/ib0:1", "missing-ranks:"}));
    }
}

TEST(Suspects, PortsThatGoDownTogetherPointAtTheirSwitch) {
    MadeJob job(8);
    for (const std::uint32_t host : {1, 2, 3}) job.port_down(host, "ib1:1");
    job.port_down(7, "ib1:1", 1, 300);
    EXPECT_EQ(job.verdicts(), (Lines{"port-down: n1/ib1:1 n2/ib1:1 n3/ib1:1", "port-down: n7/ib1:1"}));
}

TEST(Suspects, HostsBehindOneBadUplinkAreOneFinding) {
    MadeJob job(12, 1);
    for (const std::uint32_t inside : {1, 2, 3})
        for (std::uint32_t outside = 4; outside <= 12; ++outside) job.cut(inside, outside, "ib0:1");
    EXPECT_EQ(job.verdicts(), Lines{"common-port: n1/ib0:1 n2/ib0:1 n3/ib0:1"});
}

TEST(Suspects, AWholeRailBlamesNoSingleHost) {
    MadeJob mesh(8);
    MadeJob ring(8);
    MadeJob chain(8);
    MadeJob pairs(8);
    for (std::uint32_t host = 1; host <= 8; ++host) {
        mesh.cut_from_all(host, "ib1:1");
        ring.cut(host, host % 8 + 1, "ib1:1");
        if (host < 8) chain.cut(host, host + 1, "ib1:1");
        if (host % 2 == 0) pairs.cut(host, host - 1, "ib1:1");
    }
    for (const MadeJob* job : {&mesh, &ring, &chain, &pairs}) {
        const std::vector<Finding> findings = findings_of(job->picture());
        ASSERT_EQ(findings.size(), 1U);
        EXPECT_EQ(findings[0].kind, "scattered-faults");
        EXPECT_NE(findings[0].text.find("port ib1:1 on n[1-8]"), std::string::npos);
    }
}

TEST(Suspects, BetweenTwoHostsOnlyAnEventTellsTheEnd) {
    MadeJob job(2);
    job.cut(1, 2, "ib0:1");
    EXPECT_EQ(job.verdicts(), Lines{"either-end: n1/ib0:1 n2/ib0:1"});
    job.port_down(2, "ib0:1", 1, 5, Cause::kDeviceFailed);
    EXPECT_EQ(job.verdicts(), Lines{"device-failed: n2/ib0:1"});
}

TEST(Suspects, AnAccessErrorBlamesNoPort) {
    MadeJob job(4);
    for (const std::uint32_t peer : {2, 3, 4}) {
        job.lose(1, peer, "ib0:1", Cause::kAccessError);
        job.lose(peer, 1, "ib0:1", Cause::kDisconnected);
    }
    EXPECT_EQ(job.verdicts(), Lines{"access-error: n1"});
}

TEST(Suspects, TheBadPortComesFirstWhateverTheTrafficAndTheOrderOfTheRecords) {
    std::mt19937 random(1);
    for (int round = 0; round < 100; ++round) {
        const std::uint32_t hosts = 4 + random() % 30;
        const std::uint32_t bad = 1 + random() % hosts;
        MadeJob job(hosts, 2);
        for (std::uint32_t step = 1; step < hosts; ++step)
            if (step <= 2 || random() % 2 == 0) job.cut((bad + step - 1) % hosts + 1, bad, "ib1:1");
        if (random() % 2 == 0) job.port_down(bad, "ib1:1");
        const std::string summary = summary_text(job.picture());
        std::ranges::shuffle(job.records, random);
        ASSERT_EQ(summary_text(job.picture()), summary);
        const std::vector<Finding> findings = findings_of(job.picture());
        ASSERT_EQ(findings.size(), 1U);
        ASSERT_EQ(findings[0].ports, (std::set<HostPort>{{MadeJob::name(bad), "ib1:1"}}));
    }
}

}  // namespace
}  // namespace btl_rdma::report
