#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/transport/adapter.hpp"
#include "btl_rdma/transport/backlog.hpp"
#include "btl_rdma/transport/counters.hpp"
#include "btl_rdma/transport/fault.hpp"
#include "btl_rdma/transport/mailbox_pool.hpp"
#include "btl_rdma/transport/packet_parser.hpp"
#include "btl_rdma/transport/ring.hpp"
#include "btl_rdma/transport/settings.hpp"

namespace btl_rdma {

// Holds Open MPI's largest immediate send.
constexpr std::size_t kSmallPacketBytes = 288;
constexpr std::int32_t kCallsPerSweep = 64;

// What all channels have in common. Everything here is under the gate.
struct Shared {
    // Throws Error if the least that the transport needs cannot be pinned.
    Shared(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime);
    ~Shared();

    Channel& channel_of(Peer& peer);
    Adapter& adapter_of(const Device& device);
    // Decides which queues `progress` polls, after a lane has come or gone.
    void arrange_queues();
    // Null if there is none and no more can be pinned.
    Packet* take_packet(std::size_t length) {
        PacketPool& pool = length <= kSmallPacketBytes ? small_packets : large_packets;
        return pool.empty() && !replenish(pool) ? nullptr : pool.take();
    }
    void finish(Outgoing& outgoing) {
        sent.push_back(&outgoing);
        attention = true;
    }
    void finish(Transfer& transfer) {
        transferred.push_back(&transfer);
        attention = true;
    }
    // However busy the rings are, one call of `progress` in kCallsPerSweep looks at the completion queues.
    bool take_due_sweep() {
        if (calls_until_sweep >= 0) return false;
        calls_until_sweep = kCallsPerSweep - 1;
        sweeps.store(sweeps.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        return true;
    }
    [[nodiscard]] std::uint32_t progress_calls() const { return sweeps * kCallsPerSweep - calls_until_sweep; }
    void resume_stalled();
    // A rank that is bound to a core shares it with the service thread, each of whose steps would wait for a
    // time slice. So an idle `progress` yields during a handshake, unless that drags on.
    void begin_handshake();
    void end_handshake() { handshake_due_.reset(); }
    bool is_in_handshake() { return handshake_due_ && keep_handshake(); }
    // Any thread, inside the gate or not.
    [[nodiscard]] Counters current_counters() const;
    // Takes in all that has arrived without running a callback.
    void absorb();
    // After the backlog has been delivered.
    void resume_paused();

    [[nodiscard]] bool has_grown_send_pools() const {
        return small_packets.has_grown() || large_packets.has_grown();
    }
    void trim_pools();
    // Inside a visit. One step of giving back all the pinned memory that traffic has added. True while more
    // may come back.
    bool shed_memory();

    Gate gate;
    bool attention = false;  // `progress` has more to do than polling
    std::int32_t calls_until_sweep = 0;
    std::atomic<std::uint32_t> sweeps{0};  // the service thread reads it from outside the gate
    LaneQueue* polled_always = nullptr;    // a list
    LaneQueue* polled_in_turn = nullptr;   // a circle
    Counters counters;
    Backlog backlog;
    RingTable rings;
    PacketPool small_packets;
    PacketPool large_packets;
    ReceivePools receive_buffers;
    MailboxPool mailboxes;
    AssemblyBuffers assembly_buffers;

    // For `progress`.
    Fifo<Outgoing> sent;
    Fifo<Transfer> transferred;
    Fifo<Channel> stalled;
    std::vector<Channel*> awaiting_modex;
    std::vector<Channel*> newly_failed;
    std::vector<Channel*> paused;

    const Fabric& fabric;
    Memory& memory;
    const TransportSettings settings;
    Runtime& runtime;
    // Has the service thread look at the channel's connections.
    std::function<void(Channel&)> ask_for_review;
    // Both on the service thread.
    std::function<void(Channel&, const Port&, const Fault&)> on_link_lost;
    std::function<void(const Lane&)> on_link_started;
    std::size_t max_rings;
    std::size_t spare_bulk_windows;
    bool rings_are_contended = false;
    bool short_of_packets = false;
    bool is_shedding = false;  // nothing is lent
    bool is_finishing = false;
    std::uint64_t use_clock = 0;  // advances with traffic off the quick paths
    std::size_t lane_count = 0;

    std::array<std::unique_ptr<Adapter>, kMaxDevices> adapters;
    PeerDirectory peers;
    std::vector<std::unique_ptr<Channel>> channels;
    std::vector<Channel*> connected;  // those that have a message lane
    // Lets a thread outside the gate walk `connected` and read its tallies. Only connections that come and go
    // take it besides.
    mutable std::mutex tally_mutex;

  private:
    [[nodiscard]] std::size_t room_for_connections() const;
    [[gnu::cold]] bool replenish(PacketPool& pool);
    [[gnu::cold]] bool keep_handshake();

    std::optional<Clock::time_point> handshake_due_;
};

}  // namespace btl_rdma
