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
    by_port.messages_sent += now.messages_sent();
    by_port.bytes_sent += now.bytes_sent;
    by_port.messages_received += now.messages_received;
    by_port.bytes_received += now.bytes_received;
    sum.ring_frags_sent += sum_of(now.inlined) + now.other_ring_frags;
    const auto add_sizes = [&](const auto& by_size) {
        for (std::size_t i = 0; i < by_size.size(); ++i)
            sum.messages_sent[ConnectionCounters::kFirstClass + i] += by_size[i];
    };
    add_sizes(now.inlined);
    add_sizes(now.others);
}

void Statistics::add_peer(PeerName name, const PeerCounters& counters, const ConnectionCounters& present) {
    const std::lock_guard lock(mutex_);
    peers_.try_emplace(name, KnownPeer{&counters, &present, nullptr});
}

void Statistics::locate_peer(PeerName name, std::shared_ptr<const ModexEntry> modex) {
    const std::lock_guard lock(mutex_);
    peers_.at(name).modex = std::move(modex);
}

void Statistics::add(const ConnectionCounters& counters, std::uint8_t port) {
    const std::lock_guard lock(mutex_);
    live_.push_back({&counters, port});
}

void Statistics::retire(ConnectionCounters& counters, PeerCounters& peer) {
    const std::lock_guard lock(mutex_);
    Live& found = *std::ranges::find(live_, &counters, &Live::counters);
    found.add_to(totals_);
    peer.messages_sent += counters.messages_sent();
    peer.bytes_sent += counters.bytes_sent;
    counters = {};
    found = live_.back();
    live_.pop_back();
}

void Statistics::count_connection(std::uint8_t port, const char* connector) {
    const std::lock_guard lock(mutex_);
    ++totals_.connections;
    ++connectors_.at(port)[connector];
}

void Statistics::copy_details_to(report::Record& record) const {
    faults_.copy_to(record, report::wall_time());
    const std::lock_guard lock(mutex_);
    for (std::size_t port = 0; port < record.rails.size(); ++port)
        record.rails[port].connections_by_connector = connectors_.at(port);
    std::map<std::string, report::HostTraffic> hosts;
    for (const auto& [name, peer] : peers_) {
        const PeerCounters earlier = snapshot_of(*peer.counters);
        const ConnectionCounters present = snapshot_of(*peer.present);
        const std::uint64_t messages = earlier.messages_sent + present.messages_sent();
        if (messages == 0 && earlier.bytes_put == 0 && earlier.bytes_got == 0) continue;
        report::HostTraffic& host = hosts[peer.modex ? peer.modex->host : "unknown"];
        host.ranks.push_back(name.rank & ~PeerName::kLoopbackBit);
        host.messages_sent.push_back(messages);
        host.bytes_sent.push_back(earlier.bytes_sent + present.bytes_sent);
        host.bytes_put.push_back(earlier.bytes_put);
        host.bytes_got.push_back(earlier.bytes_got);
    }
    for (auto& [name, host] : hosts) {
        host.host = name;
        record.peers.push_back(std::move(host));
    }
}

Counters Statistics::snapshot() const {
    const std::lock_guard lock(mutex_);
    Counters sum = snapshot_of(totals_);
    for (const Live& live : live_) live.add_to(sum);
    sum.faults = faults_.count();
    return sum;
}

}  // namespace btl_rdma
