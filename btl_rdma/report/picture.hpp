// What all ranks of a job did, added up. It grows with the ranks and with the pairs of ports that had faults,
// and it does not depend on the order in which the records come.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <tuple>

#include "btl_rdma/report/record.hpp"
#include "btl_rdma/report/wording.hpp"

namespace btl_rdma::report {

// A sum stays at the largest number in place of wrapping around.
inline void add_to(std::uint64_t& sum, std::uint64_t more) {
    if (__builtin_add_overflow(sum, more, &sum)) sum = std::numeric_limits<std::uint64_t>::max();
}

template <class Value>
using ByName = std::map<std::string, Value, NaturalOrder>;

struct HostPort {
    std::string host;
    std::string port;

    auto operator<=>(const HostPort&) const = default;
};

struct RankGroup {
    Ranks ranks;
    Names hosts;

    void add(const Record& record);
};

// One port, over all the ranks of its host.
struct HostRail {
    std::string fabric;
    std::uint32_t megabits_per_second = 0;
    bool was_down_at_start = false;
    std::uint64_t bytes = 0;  // of messages sent and of RDMA
    std::uint64_t rdma_bytes = 0;
};

struct Host {
    std::uint64_t ranks = 0;
    std::uint64_t cut_short = 0;  // ranks that exited, or that wrote no last record
    std::uint64_t recoveries = 0;
    ByName<HostRail> rails;
    ByName<std::string> unused_ports;  // with their reasons
    // The ranks that use the plugin, by the rails that they have.
    std::map<std::set<std::string>, Ranks> ranks_by_rails;

    [[nodiscard]] std::uint64_t bytes() const;
};

struct FaultSum {
    std::uint64_t count = 0;
    std::chrono::milliseconds length{0};  // the most that one rank saw
    Time first = Time::max();
    Time last = Time::min();

    // For different faults.
    void add(const FaultSum& other);
    // For the same faults as another rank saw them.
    void merge(const FaultSum& other);
};

// A counter that shows a problem on some ranks.
enum class Symptom : std::uint8_t { kCreditStalls, kCacheMisses, kStagedGpuBytes, kConnectionsClosed };

struct SymptomSum {
    RankGroup group;
    std::uint64_t part = 0;   // the counter on these ranks
    std::uint64_t whole = 0;  // what it is measured against
};

class Picture {
  public:
    // Each rank must be added once at most.
    void add(const Record& record);

    [[nodiscard]] std::uint64_t counter(std::string_view name) const;
    // The bytes of the messages sent and of RDMA.
    [[nodiscard]] std::uint64_t bytes() const;
    // The same for each name of a port.
    [[nodiscard]] ByName<std::uint64_t> bytes_by_rail() const;
    [[nodiscard]] std::vector<RankRange> missing_ranks() const;
    [[nodiscard]] bool has_faults() const { return !port_faults.empty() || !link_faults.empty(); }

    std::uint32_t job = 0;
    std::string scheduler_job;
    std::uint32_t job_size = 0;  // 0 if it is not known
    std::optional<Time> started;
    std::optional<Time> ended;
    Ranks ranks;
    ByName<Host> hosts;
    Names versions;
    Names pmls;
    std::map<std::string, std::uint64_t, std::less<>> counters;
    ByName<std::uint64_t> connections_by_connector;
    std::map<std::uint64_t, SizeClass> sizes;  // by `up_to`

    std::map<Outcome, RankGroup> outcomes;
    std::map<std::string, RankGroup> not_used;  // by reason
    struct Failure {
        Time time;
        std::uint32_t rank = 0;
        std::string reason;
    };
    std::optional<Failure> first_failure;
    RankGroup fell_back;
    // For each host, the hosts that could not reach it.
    ByName<std::set<std::string>> unreachable_hosts;
    std::map<Symptom, SymptomSum> symptoms;

    // Ports and devices that their own ranks saw go down.
    std::map<std::pair<HostPort, Cause>, FaultSum> port_faults;
    // Connections that broke, by the port of the ranks that say so, and then the peer's.
    std::map<std::tuple<HostPort, HostPort, Cause>, FaultSum> link_faults;

  private:
    void add_identity(const Record& record);
    void add_outcome(const Record& record);
    void add_faults(const Record& record);
    void add_symptoms(const Record& record);
};

}  // namespace btl_rdma::report
