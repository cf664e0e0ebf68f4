#include "btl_rdma/report/picture.hpp"

#include <algorithm>

namespace btl_rdma::report {
namespace {

// Some hosts of a cluster have one and others do not, which says nothing about their rails.
bool is_management_port(const Rail& port, const std::vector<Rail>& all) {
    return port.megabits_per_second != 0 && std::ranges::any_of(all, [&](const Rail& other) {
               return other.fabric != port.fabric && other.megabits_per_second / 4 > port.megabits_per_second;
           });
}

std::uint64_t value_of(const decltype(Record::counters)& counters, std::string_view name) {
    const auto found = counters.find(name);
    return found == counters.end() ? 0 : found->second;
}

void add_rails(Host& host, const Record& record) {
    std::set<std::string> ports;
    for (const Rail& rail : record.rails) {
        if (!is_management_port(rail, record.rails)) ports.insert(rail.port);
        HostRail& sum = host.rails[rail.port];
        sum.fabric = std::max(sum.fabric, rail.fabric);
        sum.megabits_per_second = std::max(sum.megabits_per_second, rail.megabits_per_second);
        sum.was_down_at_start |= rail.was_down_at_start;
        add_to(sum.bytes, rail.bytes_sent);
        add_to(sum.bytes, rail.rdma_bytes);
        add_to(sum.rdma_bytes, rail.rdma_bytes);
    }
    if (record.outcome != Outcome::kNotUsed && !ports.empty()) host.ranks_by_rails[ports].insert(record.rank);
    for (const auto& [port, reason] : record.unused_ports)
        host.unused_ports[port] = std::max(host.unused_ports[port], reason);
}

}  // namespace

void RankGroup::add(const Record& record) {
    ranks.insert(record.rank);
    hosts.insert(record.host);
}

std::uint64_t Host::bytes() const {
    std::uint64_t sum = 0;
    for (const auto& [port, rail] : rails) add_to(sum, rail.bytes);
    return sum;
}

void FaultSum::merge(const FaultSum& other) {
    count = std::max(count, other.count);
    length = std::max(length, other.length);
    first = std::min(first, other.first);
    last = std::max(last, other.last);
}

void FaultSum::add(const FaultSum& other) {
    add_to(count, other.count);
    merge(other);
}

void Picture::add(const Record& record) {
    add_identity(record);
    Host& host = hosts[record.host];
    ++host.ranks;
    if (record.outcome == Outcome::kExited || record.outcome == Outcome::kRunning) ++host.cut_short;
    add_to(host.recoveries, value_of(record.counters, "recoveries"));
    add_rails(host, record);
    for (const auto& [name, value] : record.counters) add_to(counters[name], value);
    for (const Rail& rail : record.rails)
        for (const auto& [connector, count] : rail.connections_by_connector)
            if (count != 0) add_to(connections_by_connector[connector], count);
    for (const SizeClass& size : record.sizes) {
        SizeClass& sum = sizes[size.up_to];
        sum.up_to = size.up_to;
        add_to(sum.messages, size.messages);
        add_to(sum.transfers, size.transfers);
    }
    add_outcome(record);
    add_faults(record);
    add_symptoms(record);
}

void Picture::add_identity(const Record& record) {
    job = record.job;
    scheduler_job = std::max(scheduler_job, record.scheduler_job);
    job_size = std::max(job_size, record.job_size);
    if (record.started && (!started || record.started < started)) started = record.started;
    ended = std::max(ended, record.ended);
    ranks.insert(record.rank);
    if (!record.version.empty()) versions.insert(record.version);
    if (!record.pml.empty()) pmls.insert(record.pml);
}

void Picture::add_outcome(const Record& record) {
    outcomes[record.outcome].add(record);
    if (record.outcome == Outcome::kNotUsed) not_used[record.reason].add(record);
    if (record.outcome == Outcome::kFailed) {
        const Time time = record.ended.value_or(Time::max());
        if (!first_failure ||
            std::tie(time, record.rank) < std::tie(first_failure->time, first_failure->rank))
            first_failure = Failure{time, record.rank, record.reason};
    }
    if (record.unreachable_ranks != 0 || !record.unreachable_hosts.empty()) fell_back.add(record);
    for (const std::string& host : record.unreachable_hosts) {
        unreachable_hosts[host].insert(record.host);
    }
}

void Picture::add_faults(const Record& record) {
    for (const FaultTotal& total : record.fault_totals) {
        if (total.count == 0) continue;
        const HostPort own{record.host, total.port};
        const FaultSum sum{total.count, total.length, total.first, total.last};
        if (total.cause == Cause::kPortDown || total.cause == Cause::kDeviceFailed) {
            // Every rank of the host reports the same event.
            port_faults[{own, total.cause}].merge(sum);
        } else {
            link_faults[{own, {total.peer_host, total.peer_port}, total.cause}].add(sum);
        }
    }
}

// Each test has a floor, below which the cost is too small to matter, and a ratio that healthy jobs stay
// under.
void Picture::add_symptoms(const Record& record) {
    constexpr std::uint64_t kManyEvents = 1000;
    constexpr std::uint64_t kManyBytes = 256 << 20;
    constexpr std::uint64_t kManyCloses = 100;
    const auto value = [&](std::string_view name) { return value_of(record.counters, name); };
    const auto both = [&](std::string_view one, std::string_view other) {
        std::uint64_t sum = value(one);
        add_to(sum, value(other));
        return sum;
    };
    const auto note = [&](Symptom symptom, std::uint64_t part, std::uint64_t whole) {
        SymptomSum& sum = symptoms[symptom];
        sum.group.add(record);
        add_to(sum.part, part);
        add_to(sum.whole, whole);
    };
    if (const auto stalls = value("credit_stalls");
        stalls >= kManyEvents && stalls > value("messages_sent") / 10)
        note(Symptom::kCreditStalls, stalls, value("messages_sent"));
    if (const auto misses = value("cache_misses"); misses >= kManyEvents && misses > value("cache_hits"))
        note(Symptom::kCacheMisses, misses, both("cache_misses", "cache_hits"));
    if (const auto staged = value("gpu_staged_bytes");
        staged >= kManyBytes && staged > value("gpu_direct_bytes"))
        note(Symptom::kStagedGpuBytes, staged, both("gpu_staged_bytes", "gpu_direct_bytes"));
    // MPI_Finalize closes one connection for each peer and rail, so only closes well beyond that count.
    const std::uint64_t closed = value("connections_closed");
    if (closed >= kManyCloses && closed / std::max<std::size_t>(record.rails.size(), 1) / 2 >= value("peers"))
        note(Symptom::kConnectionsClosed, closed, value("peers"));
}

std::uint64_t Picture::counter(std::string_view name) const { return value_of(counters, name); }

std::uint64_t Picture::bytes() const {
    std::uint64_t sum = 0;
    for (const auto& [name, host] : hosts) add_to(sum, host.bytes());
    return sum;
}

ByName<std::uint64_t> Picture::bytes_by_rail() const {
    ByName<std::uint64_t> sums;
    for (const auto& [name, host] : hosts)
        for (const auto& [port, rail] : host.rails) add_to(sums[port], rail.bytes);
    return sums;
}

std::vector<RankRange> Picture::missing_ranks() const {
    std::vector<RankRange> missing;
    std::uint64_t next = 0;
    for (const std::uint32_t rank : ranks) {
        if (rank > next) missing.push_back({static_cast<std::uint32_t>(next), rank - 1});
        next = std::uint64_t{rank} + 1;
    }
    if (job_size > next) missing.push_back({static_cast<std::uint32_t>(next), job_size - 1});
    return missing;
}

}  // namespace btl_rdma::report
