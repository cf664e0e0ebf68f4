#include "btl_rdma/transport/shared.hpp"

#include <algorithm>

#include "btl_rdma/transport/channel.hpp"
#include "btl_rdma/transport/receive_path.hpp"

namespace btl_rdma {
namespace {

constexpr PacketPool::Shape kSmallPackets{kSmallPacketBytes, 128, kLocalRead};
constexpr PacketPool::Shape kLargePackets{kPacketBytes, 16, kLocalWrite};
// Above this, receivers are asked to acknowledge at once, so that buffers come back and the pools stay small.
constexpr std::uint64_t kComfortablePacketsInFlight = 512;

// Busy peers may take a quarter of what can be pinned.
std::size_t affordable_rings(std::size_t budget) {
    constexpr std::size_t kBusyPeerBytes = RingReader::kBlockBytes + kBusyWindow * kPacketBytes;
    return std::min(RingTable::kCapacity, budget / 4 / kBusyPeerBytes);
}

}  // namespace

Shared::Shared(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime)
    : gate(settings.threading),
      small_packets(memory, kSmallPackets),
      large_packets(memory, kLargePackets),
      mailboxes(memory),
      fabric(fabric),
      memory(memory),
      settings(std::move(settings)),
      runtime(runtime),
      max_rings(affordable_rings(memory.budget())),
      spare_bulk_windows(max_rings / 4) {
    if (!small_packets.grow() || !large_packets.grow()) {
        throw Error(memory.explain_shortage(small_packets.slab_bytes() + large_packets.slab_bytes()));
    }
    mailboxes.take();
    adapter_of(*fabric.ports.front().device);
}

Shared::~Shared() = default;

Channel& Shared::channel_of(Peer& peer) {
    if (peer.channel == nullptr) peer.channel = channels.emplace_back(new Channel(*this, peer)).get();
    return *peer.channel;
}

Adapter& Shared::adapter_of(const Device& device) {
    std::unique_ptr<Adapter>& adapter = adapters.at(device.index);
    if (!adapter) adapter = std::make_unique<Adapter>(device, large_packets, settings.expected_peers);
    return *adapter;
}

void Shared::arrange_queues() {
    polled_always = polled_in_turn = nullptr;
    LaneQueue* last_in_turn = nullptr;
    for (const auto& adapter : adapters) {
        if (!adapter) continue;
        for (const auto& queue : adapter->queues()) {
            if (queue == adapter->queues().front() && adapter->has_message_lanes()) {
                queue->next_polled = std::exchange(polled_always, queue.get());
            } else if (queue->lanes > 0) {
                queue->next_polled = std::exchange(polled_in_turn, queue.get());
                if (last_in_turn == nullptr) last_in_turn = queue.get();
            }
        }
    }
    if (last_in_turn != nullptr) last_in_turn->next_polled = polled_in_turn;
}

bool Shared::replenish(PacketPool& pool) {
    std::uint64_t in_flight = 0;
    for (Channel* channel : connected) in_flight += channel->reclaim_packets();
    if (in_flight > kComfortablePacketsInFlight) short_of_packets = true;
    // Growing despite a few free ones keeps this walk rare.
    if (!pool.has(std::min<std::size_t>(connected.size(), 8) + 1) && !pool.grow()) short_of_packets = true;
    return !pool.empty();
}

void Shared::resume_stalled() {
    Fifo<Channel> due;
    due.prepend(stalled);
    while (!due.empty()) due.pop_front()->resume_from_stall();
}

void Shared::begin_handshake() {
    handshake_due_ = Clock::now() + std::chrono::milliseconds(100);
    attention = true;
}

bool Shared::keep_handshake() {
    if (Clock::now() > handshake_due_) end_handshake();
    attention = attention || handshake_due_;
    return handshake_due_.has_value();
}

Counters Shared::current_counters() const {
    Counters current = counters;
    for (Channel* channel : connected) channel->add_tallies_to(current);
    return current;
}

void Shared::absorb() {
    for (RingReader& ring : rings) read_ring(*this, ring, backlog, kMaxPacketsInFlight);
    for (const auto& adapter : adapters) {
        if (!adapter) continue;
        for (const auto& queue : adapter->queues()) poll_queue(*this, *queue, backlog, queue->entries);
    }
    for (RingReader& ring : rings) read_ring(*this, ring, backlog, kMaxPacketsInFlight);
    resume_stalled();
    if (!backlog.empty()) attention = true;
}

}  // namespace btl_rdma
