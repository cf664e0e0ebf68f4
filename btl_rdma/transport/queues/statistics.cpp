#include "btl_rdma/transport/queues/statistics.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace btl_rdma {
namespace {

// Copies counters that another thread may be adding to. The data path adds with plain instructions, which
// atomic ones would slow; each counter is one aligned word, and so is read whole.
template <class Words>
[[gnu::no_sanitize_thread, gnu::noinline]] Words snapshot_of(const Words& counters) {
    std::array<std::uint64_t, sizeof(Words) / sizeof(std::uint64_t)> words{};
    const volatile auto* source = reinterpret_cast<const volatile std::uint64_t*>(&counters);
    for (std::uint64_t& word : words) word = *source++;
    return std::bit_cast<Words>(words);
}

}  // namespace

void Statistics::Live::add_to(Counters& sum) const {
    const ConnectionCounters now = snapshot_of(*counters);
    PortCounters& by_port = sum.by_port[port];
    by_port.messages_sent += now.messages_sent;
    by_port.bytes_sent += now.bytes_sent;
    by_port.messages_received += now.messages_received;
    by_port.bytes_received += now.bytes_received;
    sum.ring_frags_sent += now.ring_frags_sent;
}

void Statistics::add(const ConnectionCounters& counters, std::uint8_t port) {
    const std::lock_guard lock(mutex_);
    live_.push_back({&counters, port});
}

void Statistics::retire(ConnectionCounters& counters) {
    const std::lock_guard lock(mutex_);
    Live& found = *std::ranges::find(live_, &counters, &Live::counters);
    found.add_to(totals_);
    counters = {};
    found = live_.back();
    live_.pop_back();
}

Counters Statistics::snapshot() const {
    const std::lock_guard lock(mutex_);
    Counters sum = snapshot_of(totals_);
    for (const Live& live : live_) live.add_to(sum);
    return sum;
}

}  // namespace btl_rdma
