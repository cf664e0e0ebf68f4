#include <gtest/gtest.h>

#include <algorithm>

#include "btl_rdma/base/readable.hpp"
#include "test/unit/report/made_job.hpp"

namespace btl_rdma::report {
namespace {

TEST(Summary, AHealthyJobHasNoFindings) {
    EXPECT_EQ(
        summary_text(MadeJob(8).picture()),
        "summary of job 17: 32 ranks on 8 hosts, 10 min; all finished\n"
        "  Traffic: 64.1 GiB over InfiniBand, in 3,200,000 messages and 16,000 RDMA transfers; PML rdma; "
        "connector oob\n"
        "  Rails: ib0:1 50%, ib1:1 50%\n"
        "  No problems were found.");
}

TEST(Summary, StaysShortWhenEveryHostHasItsOwnTrouble) {
    MadeJob job(500, 1);
    for (Record& record : job.records) {
        const Time time = kStart + std::chrono::minutes(record.rank);
        record.fault_totals.push_back({"ib0:1", "", "", Cause::kPortDown, 1, {}, time, time});
        record.rails[1].port = "own" + std::to_string(record.rank);
        if (record.rank % 2 == 0) record.counters["credit_stalls"] = 90'000;
    }
    const std::string text = summary_text(job.picture());
    EXPECT_LE(std::ranges::count(text, '\n'), 11);
    EXPECT_LT(text.size(), 2500U);
    EXPECT_NE(text.find("waited for credits"), std::string::npos);
    EXPECT_NE(text.find("Not shown: 493 more findings"), std::string::npos);
}

TEST(Summary, NoNameCanSteerATerminal) {
    const std::string bad = "x\x1b[2J\n\xc2\x9b\xff";
    MadeJob job(4);
    job.port_down(1, bad);
    job.on(1, [&](Record& record) {
        record.host = record.pml = record.scheduler_job = record.reason = bad;
        record.rails[0].port = record.rails[0].fabric = bad;
        record.rails[0].connections_by_connector[bad] = 1;
        record.unreachable_hosts = {bad};
        record.outcome = record.rank == 0 ? Outcome::kFailed : Outcome::kNotUsed;
    });
    std::string text = summary_text(job.picture());
    EXPECT_NE(text.find(R"(x\x1b[2J\x0a\xc2\x9b\xff)"), std::string::npos);
    std::erase(text, '\n');
    EXPECT_EQ(readable(text), text);
}

TEST(Summary, HugeCountersDoNotWrapAround) {
    MadeJob job(2);
    for (Record& record : job.records) record.counters["messages_sent"] = record.rails[0].bytes_sent = ~0ULL;
    EXPECT_EQ(job.picture().counter("messages_sent"), ~0ULL);
    EXPECT_EQ(job.picture().bytes(), ~0ULL);
}

TEST(Findings, AJobThatDiedNamesItsFirstFailureAndItsMissingRanks) {
    MadeJob job(4);
    for (Record& record : job.records) record.outcome = Outcome::kTerminated;
    EXPECT_EQ(job.verdicts(), Lines{"terminated: n1 n2 n3 n4"});
    for (const int rank : {2, 9}) {
        job.records[rank].outcome = Outcome::kFailed;
        job.records[rank].reason = "reason " + std::to_string(rank);
    }
    job.records[9].ended = kStart;
    job.records[5].outcome = Outcome::kRunning;
    job.records.resize(12);
    EXPECT_EQ(job.verdicts(), (Lines{"failed: n1 n3", "missing-ranks:", "unfinished: n2"}));
    const std::string text = summary_text(job.picture());
    for (const char* part : {"12 of 16 ranks", "Rank 9 said: reason 9.", "no report from ranks 12-15."})
        EXPECT_NE(text.find(part), std::string::npos) << text;
}

TEST(Findings, AHostWithoutThePluginIsNamedAndThenTheFallback) {
    MadeJob job(4);
    for (Record& record : job.records) record.unreachable_hosts = {"n2"};
    job.on(2, [](Record& record) {
        record.outcome = Outcome::kNotUsed;
        record.rails.clear();
        record.unreachable_hosts.clear();
        record.counters.clear();
    });
    EXPECT_EQ(job.verdicts(), (Lines{"not-used: n2", "fell-back: n2"}));
}

TEST(Findings, AHostThatIsCutOffIsNamedHoweverManyRanksItHas) {
    MadeJob job(8);
    for (Record& record : job.records) {
        if (record.rank >= 12) record.host = "n4";
        record.unreachable_hosts = record.host == "n4" ? Lines{"n1", "n2", "n3"} : Lines{"n4"};
    }
    EXPECT_EQ(job.verdicts(), Lines{"fell-back: n4"});
}

TEST(Findings, AManagementPortOnSomeHostsIsNotMissingOnTheOthers) {
    MadeJob job(4);
    job.on(1, [](Record& record) {
        record.rails.push_back({"eth0:1", "RoCE", "oob", 10'000, false, 0, 0, 0, 0, 0, {}});
    });
    EXPECT_EQ(job.verdicts(), Lines{});
}

TEST(Findings, RailsAreComparedAcrossHosts) {
    MadeJob job(8);
    job.on(2, [](Record& record) {
        record.rails.pop_back();
        record.counters.erase("connections_closed");
        record.unused_ports = {{"ib1:1", "it has no address"}};
    });
    job.on(3, [](Record& record) { record.rails[0].was_down_at_start = true; });
    job.on(4, [](Record& record) { record.rails[0].megabits_per_second = 25'000; });
    EXPECT_EQ(job.verdicts(),
              (Lines{"down-at-start: n3/ib0:1", "missing-rail: n2/ib1:1", "slow-rail: n4/ib0:1"}));
    EXPECT_EQ(findings_of(job.picture()).at(1).text,
              "Ranks 4-7 on n2 had 1 rail where others had 2, and lacked ib1:1 (it has no address).");
}

TEST(Findings, HostsMayDifferWithoutBeingFaulty) {
    MadeJob job(8);
    job.on(1, [](Record& record) { record.rails[1].port = "other0:1"; });
    job.on(2, [](Record& record) { record.rails[0].megabits_per_second = 200'000; });
    for (Record& record : job.records)
        record.rails.push_back({"eth0:1", "RoCE", "oob", 10'000, false, 0, 0, 0, 0, 0, {}});
    EXPECT_EQ(job.verdicts(), Lines{});
}

TEST(Findings, AnIdleRailCountsOnlyWhereRanksCouldHaveUsedIt) {
    for (const std::uint32_t ranks : {1, 4}) {
        MadeJob job(2, ranks);
        job.on(2, [](Record& record) { record.rails[1].rdma_bytes = 0; });
        EXPECT_EQ(job.verdicts(), ranks == 1 ? Lines{} : Lines{"idle-rail: n2/ib1:1"});
    }
}

TEST(Findings, CountersNameTheHostsWhereTheyAreBad) {
    MadeJob job(5);
    job.on(1, [](Record& record) { record.counters["credit_stalls"] = 60'000; });
    job.on(2, [](Record& record) { record.counters["cache_misses"] = 10'000; });
    job.on(3, [](Record& record) { record.counters["gpu_staged_bytes"] = 1 << 30; });
    job.on(4, [](Record& record) { record.counters["connections_closed"] = 5000; });
    job.on(5, [](Record& record) { record.counters.clear(); });
    EXPECT_EQ(job.verdicts(),
              (Lines{"credit-stalls: n1", "cache-misses: n2", "gpu-staged: n3", "connections-closed: n4"}));
}

TEST(Wording, HostsAreListedInRanges) {
    EXPECT_EQ(hosts_text({"n10", "n9", "n8", "n11", "n2", "login"}), "login, n2 and n[8-11]");
    EXPECT_EQ(hosts_text({"c098.x1", "c099.x1", "c100.x1", "c101.x1"}), "c[098-101].x1");
    EXPECT_EQ(hosts_text({"a", "b", "c", "d", "e", "f", "g", "h"}), "a, b, c, d, e, f and 2 more");
}

TEST(Wording, ValidUtf8StaysAndOtherBytesAreSpelledOut) {
    EXPECT_EQ(readable("nœud-計算-🖥"), "nœud-計算-🖥");
    EXPECT_EQ(readable("\xc0\xaf \xed\xa0\x80 \xe8\xa8"), R"(\xc0\xaf \xed\xa0\x80 \xe8\xa8)");
    EXPECT_EQ(readable("nœud", 2), "nœ...");
}

}  // namespace
}  // namespace btl_rdma::report
