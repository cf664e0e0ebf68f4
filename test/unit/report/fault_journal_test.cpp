#include "btl_rdma/report/fault_journal.hpp"

#include <gtest/gtest.h>

namespace btl_rdma::report {
namespace {

using namespace std::chrono_literals;

Time at(std::chrono::milliseconds since) { return Time(since); }

Fault silence(std::chrono::milliseconds began, std::uint32_t rank, const char* host = "n2") {
    return {at(began), {}, "ib0:1", rank, host, "ib1:1", Cause::kNoAnswer, "retries ran out"};
}

Record copy_of(const FaultJournal& journal, std::chrono::milliseconds now) {
    Record record;
    journal.copy_to(record, at(now));
    return record;
}

TEST(FaultJournal, AnOutageIsOneFaultHoweverManyRanksItCutsOff) {
    FaultJournal journal;
    EXPECT_TRUE(journal.begin(silence(10s, 4)));
    EXPECT_FALSE(journal.begin(silence(11s, 5)));
    EXPECT_EQ(journal.end(Link::of(silence(0s, 0)), at(13s)).value_or(Fault{}).length, 3s);
    EXPECT_TRUE(journal.begin(silence(12s, 8, "n3")));
    EXPECT_TRUE(journal.begin(silence(14s, 4)));
    EXPECT_EQ(journal.count(), 3U);
}

TEST(FaultJournal, AFaultThatHasNotEndedCountsUpToNow) {
    FaultJournal journal;
    journal.begin(silence(10s, 4));
    const Record record = copy_of(journal, 25s);
    ASSERT_EQ(record.faults.size(), 1U);
    EXPECT_FALSE(record.faults[0].length);
    EXPECT_EQ(record.fault_totals.at(0).length, 15s);
    EXPECT_FALSE(journal.end({"ib0:1"}, at(26s)));
}

TEST(FaultJournal, AWeekOfFlapsKeepsBothEndsAndTheTotal) {
    FaultJournal journal;
    constexpr int kFlaps = 10'000;
    for (int flap = 0; flap < kFlaps; ++flap) {
        journal.begin(silence(flap * 60s, 4));
        journal.end(Link::of(silence(0s, 0)), at(flap * 60s + 2s));
    }
    const Record record = copy_of(journal, kFlaps * 60s);
    ASSERT_EQ(record.faults.size(), 2 * FaultJournal::kListedAtEachEnd);
    EXPECT_EQ(record.faults.front().began, at(0s));
    EXPECT_EQ(record.faults.back().began, at((kFlaps - 1) * 60s));
    const FaultTotal total{"ib0:1", "n2",        "ib1:1", Cause::kNoAnswer,
                           kFlaps,  kFlaps * 2s, at(0s),  at((kFlaps - 1) * 60s)};
    EXPECT_EQ(record.fault_totals, std::vector{total});
}

TEST(FaultJournal, AClockThatIsSetBackGivesNoNegativeLength) {
    FaultJournal journal;
    journal.begin(silence(10s, 4));
    EXPECT_EQ(journal.end(Link::of(silence(0s, 0)), at(5s)).value_or(Fault{}).length, 0s);
}

}  // namespace
}  // namespace btl_rdma::report
