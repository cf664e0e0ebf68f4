// The records of a job that a test then spoils.
#pragma once

#include <string>
#include <vector>

#include "btl_rdma/report/summary.hpp"

namespace btl_rdma::report {

inline constexpr Time kStart{std::chrono::seconds(1'800'000'000)};

// Hosts n1, n2 and so on, each with the rails ib0:1 and ib1:1. All is well until a test says otherwise.
class MadeJob {
  public:
    explicit MadeJob(std::uint32_t hosts, std::uint32_t ranks_per_host = 4) : hosts_(hosts) {
        for (std::uint32_t rank = 0; rank < hosts * ranks_per_host; ++rank) {
            Record& record = records.emplace_back();
            record.job = 17;
            record.rank = rank;
            record.job_size = hosts * ranks_per_host;
            record.host = name(rank / ranks_per_host + 1);
            record.pml = "rdma";
            record.started = kStart;
            record.ended = kStart + std::chrono::minutes(10);
            record.counters = {{"messages_sent", 100'000}, {"gets", 500},
                               {"credit_stalls", 2000},    {"cache_hits", 9000},
                               {"cache_misses", 1500},     {"peers", 200},
                               {"connections", 400},       {"connections_closed", 400}};
            for (const char* port : {"ib0:1", "ib1:1"})
                record.rails.push_back({port,
                                        "InfiniBand",
                                        "oob",
                                        100'000,
                                        false,
                                        50'000,
                                        1 << 20,
                                        0,
                                        0,
                                        1 << 30,
                                        {{"oob", 200}}});
        }
    }

    static std::string name(std::uint32_t host) { return "n" + std::to_string(host); }

    template <class Change>
    void on(std::uint32_t host, Change change) {
        for (Record& record : records)
            if (record.host == name(host)) change(record);
    }

    // Every rank of the host sees it.
    void port_down(std::uint32_t host, const std::string& port, std::uint64_t times = 1, int second = 5,
                   Cause cause = Cause::kPortDown) {
        const Time time = kStart + std::chrono::seconds(second);
        on(host, [&](Record& record) {
            record.fault_totals.push_back(
                {port, "", "", cause, times, std::chrono::milliseconds(1500 * times), time, time});
        });
    }

    // Every rank of `host` loses one connection.
    void lose(std::uint32_t host, std::uint32_t peer, const std::string& port,
              Cause cause = Cause::kNoAnswer) {
        on(host, [&](Record& record) {
            record.fault_totals.push_back(
                {port, name(peer), port, cause, 1, std::chrono::seconds(8), kStart, kStart});
        });
    }

    void cut(std::uint32_t one, std::uint32_t other, const std::string& port) {
        lose(one, other, port);
        lose(other, one, port, Cause::kDisconnected);
    }

    void cut_from_all(std::uint32_t host, const std::string& port) {
        for (std::uint32_t peer = 1; peer <= hosts_; ++peer)
            if (peer != host) cut(peer, host, port);
    }

    [[nodiscard]] Picture picture() const {
        Picture picture;
        for (const Record& record : records) picture.add(record);
        return picture;
    }

    // Each finding as "kind: host/port host/port", or "kind: host host" if it names no ports.
    [[nodiscard]] std::vector<std::string> verdicts() const {
        std::vector<std::string> lines;
        for (const Finding& finding : findings_of(picture())) {
            std::string& line = lines.emplace_back(std::string(finding.kind) + ":");
            for (const auto& [host, port] : finding.ports)
                line.append(" ").append(host).append("/").append(port);
            if (finding.ports.empty())
                for (const std::string& host : finding.hosts) line.append(" ").append(host);
        }
        return lines;
    }

    std::vector<Record> records;

  private:
    std::uint32_t hosts_;
};

using Lines = std::vector<std::string>;

}  // namespace btl_rdma::report
