// The forms of a record that ranks exchange and export.
#include <gtest/gtest.h>

#include "btl_rdma/report/metrics.hpp"
#include "btl_rdma/report/record_bytes.hpp"

namespace btl_rdma::report {
namespace {

using namespace std::chrono_literals;

Record example() {
    Record record;
    record.version = "1.2";
    record.job = 4'000'000'000;
    record.scheduler_job = "77";
    record.rank = 300;
    record.job_size = 4096;
    record.host = "n\xc3\xa9";
    record.pml = "rdma";
    record.started = Time(1'800'000'000'123ms);
    record.outcome = Outcome::kRunning;
    record.counters = {{"bytes_sent", 1ULL << 62}, {"puts", 0}};
    record.rails = {{"ib0:1", "InfiniBand", "oob", 400'000, true, 1, 2, 3, 4, 5, {{"oob", 6}}}};
    record.unused_ports = {{"eth0:1", "it has no address"}};
    record.unreachable_ranks = 2;
    record.unreachable_hosts = {"n9"};
    record.sizes = {{64, 7, 8}};
    record.fault_totals = {{"ib0:1", "", "", Cause::kPortDown, 3, 1500ms, Time(1s), Time(2s)}};
    return record;
}

bool has_line(const std::string& text, const std::string& line) {
    return text.find("\n" + line + "\n") != std::string::npos;
}

TEST(RecordBytes, KeepEveryField) { EXPECT_EQ(decode(encode(example())), example()); }

TEST(RecordBytes, AreRefusedIfCutOffOrTooLong) {
    std::vector<std::uint8_t> bytes = encode(example());
    for (std::size_t size = 0; size < bytes.size(); ++size)
        EXPECT_FALSE(decode({bytes.data(), size})) << size;
    bytes.push_back(0);
    EXPECT_FALSE(decode(bytes));
}

TEST(Metrics, AddUpTrafficButNotAnOutageThatAllRanksSaw) {
    Record rank = example();
    rank.host = "n1";
    const std::vector<Metric> metrics{{"bytes_sent", "Bytes", false}};
    const std::string text = metrics_text(std::vector{rank, rank}, metrics);
    const std::string job = R"({host="n1",mpi_job="4000000000",scheduler_job="77")";
    EXPECT_TRUE(has_line(text, "btl_rdma_ranks" + job + R"(,state="running"} 2)")) << text;
    EXPECT_TRUE(has_line(text, "btl_rdma_bytes_sent_total" + job + "} 9223372036854775808")) << text;
    EXPECT_TRUE(has_line(text, "btl_rdma_rail_rdma_bytes_total" + job + R"(,port="ib0:1"} 10)")) << text;
    EXPECT_TRUE(has_line(text, "btl_rdma_rail_faults_total" + job + R"(,port="ib0:1",cause="port down"} 3)"));
    EXPECT_TRUE(has_line(text, "btl_rdma_rail_faults_total" + job + R"(,port="ib0:1",cause="no answer"} 0)"));
}

TEST(Metrics, AHostNameStaysOneLabel) {
    Record rank = example();
    rank.host = "<b>\"} 1\nx{a=\"\\\xff";
    const std::string text = metrics_text(std::vector{rank}, {});
    EXPECT_NE(text.find(R"({host="<b>\"} 1%0Ax{a=\"\\%FF",mpi_job=)"), std::string::npos) << text;
}

}  // namespace
}  // namespace btl_rdma::report
