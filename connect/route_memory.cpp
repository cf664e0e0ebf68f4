#include "connect/route_memory.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstWaitForProbe = 500ms;
constexpr unsigned kMostDoublings = 4;
// A probe of a dead route takes about this long, and no other peer of the host begins one meanwhile.
constexpr Clock::duration kProbeLife = 3s;
constexpr Clock::duration kDemotionLife = 5min;

std::uint8_t bits_of(std::optional<std::uint8_t> address) { return address ? 1U << *address : UINT8_MAX; }

}  // namespace

void RouteMemory::note_failure(const RouteName& name, std::optional<std::uint8_t> address) {
    Record& record = records_[name];
    record.failed_addresses |= bits_of(address);
    record.failed = loop_.now();
    record.heard.reset();
    // Most faults pass at once, so the first probe does not wait.
    const unsigned earlier = record.failures++;
    record.next_probe = loop_.now();
    if (earlier > 0) record.next_probe += kFirstWaitForProbe * (1U << std::min(earlier - 1, kMostDoublings));
}

void RouteMemory::note_success(const RouteName& name, std::uint32_t megabits_per_second,
                               std::optional<std::uint8_t> address) {
    Record& record = records_[name];
    record.failed_addresses &= ~bits_of(address);
    record.megabits_per_second = megabits_per_second;
    record.failures = 0;
}

std::uint32_t RouteMemory::speed_of(const RouteName& name) const {
    const auto found = records_.find(name);
    return found != records_.end() ? found->second.megabits_per_second : 0;
}

bool RouteMemory::has_heard_since(const RouteName& name, Clock::time_point since) const {
    const auto found = records_.find(name);
    return found != records_.end() && found->second.heard > since;
}

std::optional<Clock::time_point> RouteMemory::doubted_since(const ModexEntry& peer,
                                                            const Route& route) const {
    const auto found = records_.find({peer, route});
    const Record record = found != records_.end() ? found->second : Record{};
    const bool has_failed = (record.failed_addresses & bits_of(route.local_address)) != 0;
    return has_failed || (route.is_late && record.megabits_per_second == 0) ? std::optional(record.failed)
                                                                            : std::nullopt;
}

bool RouteMemory::take_turn_to_probe(const ModexEntry& peer, const Route& route) {
    if (!doubted_since(peer, route)) return true;
    Record& record = records_[{peer, route}];
    if (loop_.now() < record.next_probe) return false;
    record.next_probe = loop_.now() + kProbeLife;
    return true;
}

void RouteMemory::demote(const Path& path) {
    demoted_until_[{path.connector, path.side_channel}] = loop_.now() + kDemotionLife;
}

bool RouteMemory::is_demoted(const Path& path) const {
    const auto found = demoted_until_.find({path.connector, path.side_channel});
    return found != demoted_until_.end() && loop_.now() < found->second;
}

}  // namespace btl_rdma::cpc
