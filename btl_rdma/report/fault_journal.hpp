#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

inline Time wall_time() {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// Where a fault lies: between two ports, or with no peer's port at one of this process's own.
struct Link {
    std::string port;
    std::string peer_host = {};
    std::string peer_port = {};

    static Link of(const Fault& fault) { return {fault.port, fault.peer_host, fault.peer_port}; }
    auto operator<=>(const Link&) const = default;
};

// A process's faults. Its size depends on the number of links, and not on how often they fail. Any thread
// may use it.
class FaultJournal {
  public:
    // So many of the first faults are listed, and as many of the latest.
    static constexpr std::size_t kListedAtEachEnd = 100;

    // False if the fault is part of one that is known, as when an outage breaks the connections to many
    // ranks of a host.
    bool begin(const Fault& fault);
    // Returns the link's fault with its length, if it had one.
    std::optional<Fault> end(const Link& link, Time now);

    [[nodiscard]] std::uint64_t count() const;
    // Sets the record's `faults` and `fault_totals`.
    void copy_to(Record& record, Time now) const;

  private:
    struct History {
        std::optional<Fault> open;
        std::map<Cause, FaultTotal> totals;
    };

    mutable std::mutex mutex_;
    std::map<Link, History> links_;
    std::vector<Fault> first_;  // these two hold only faults that have ended
    std::deque<Fault> latest_;
    std::uint64_t count_ = 0;
};

}  // namespace btl_rdma::report
