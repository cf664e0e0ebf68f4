#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "btl_rdma/report/fault_journal.hpp"
#include "btl_rdma/transport/flow/tx_window.hpp"
#include "btl_rdma/transport/queues/counters.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"
#include "btl_rdma/transport/wire/frag_format.hpp"
#include "connect/modex_entry.hpp"
#include "connect/peer_name.hpp"

namespace btl_rdma {

// What one primary connection has carried. It lies in its endpoint, which keeps the port off the data path.
// A message is counted only by its size, and the sums are left to whoever reads them.
struct ConnectionCounters {
    static constexpr std::size_t kFirstClass = size_class(kHeaderBytes);

    // Counters that rise together lie apart, or the compiler joins their additions into longer vector code.
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    // The inlined path counts by cache lines, for which it is compiled anyway. Each such message is also a
    // frag in the peer's ring.
    std::array<std::uint64_t, TxWindow::kRingPreferredBytes / kLineBytes> inlined{};
    std::uint64_t other_ring_frags = 0;
    std::array<std::uint64_t, size_class(kHeaderBytes + kMaxMessageBytes) + 1 - kFirstClass> others{};

    [[gnu::always_inline]] void count_sent(std::size_t bytes) {
        ++others[size_class(kHeaderBytes + bytes) - kFirstClass];
        bytes_sent += bytes;
    }
    void count_received(std::size_t bytes) {
        ++messages_received;
        bytes_received += bytes;
    }
    [[nodiscard]] std::uint64_t messages_sent() const { return sum_of(inlined) + sum_of(others); }
};

// What has passed between this process and one peer, but for the messages of the present connection.
struct PeerCounters {
    std::uint64_t bytes_put = 0;
    std::uint64_t bytes_got = 0;
    std::uint64_t messages_sent = 0;
    std::uint64_t bytes_sent = 0;
};

// The process's counters. They are changed under the transport's lock, and read by any thread without it.
class Statistics {
  public:
    Counters& totals() { return totals_; }
    report::FaultJournal& faults() { return faults_; }

    // Both counters must stay as long as this object is read.
    void add_peer(PeerName name, const PeerCounters& counters, const ConnectionCounters& present);
    // Says which host the peer is on.
    void locate_peer(PeerName name, std::shared_ptr<const ModexEntry> modex);
    // From `add` until `retire`, snapshots include the connection's counters. `retire` moves them into the
    // totals and into the peer's.
    void add(const ConnectionCounters& counters, std::uint8_t port);
    void retire(ConnectionCounters& counters, PeerCounters& peer);
    void count_connection(std::uint8_t port, const char* connector);
    [[gnu::always_inline]] void count(const Transfer& transfer, PeerCounters& peer) {
        if (transfer.is_atomic()) {
            ++totals_.atomics;
        } else if (transfer.kind == TransferKind::kPut) {
            count(transfer.length, totals_.puts, totals_.bytes_put, peer.bytes_put);
        } else {
            count(transfer.length, totals_.gets, totals_.bytes_got, peer.bytes_got);
        }
    }

    // Any thread may call these. They hold up only peers and connections that come or go.
    [[nodiscard]] Counters snapshot() const;
    // Sets the record's peers, its faults, and the connections of its rails, which go by the ports' indices.
    // The record of a rank that is still running gets no peers.
    void copy_details_to(report::Record& record) const;

  private:
    struct Live {
        const ConnectionCounters* counters;
        std::uint8_t port;

        void add_to(Counters& sum) const;
    };
    struct KnownPeer {
        const PeerCounters* counters;
        const ConnectionCounters* present;
        std::shared_ptr<const ModexEntry> modex;
    };

    [[gnu::always_inline]] static void count(std::size_t bytes, SizeHistogram& sizes, std::uint64_t& total,
                                             std::uint64_t& of_peer) {
        ++sizes[size_class(std::max<std::size_t>(bytes, 2))];
        total += bytes;
        of_peer += bytes;
    }

    Counters totals_;
    mutable std::mutex mutex_;
    std::vector<Live> live_;
    std::map<PeerName, KnownPeer> peers_;
    std::array<std::map<std::string, std::uint64_t>, kMaxPorts> connectors_;
    report::FaultJournal faults_;
};

}  // namespace btl_rdma
