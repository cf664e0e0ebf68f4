#pragma once

#include <cstdint>
#include <vector>

#include "btl_rdma/transport/endpoint/endpoint.hpp"
#include "btl_rdma/transport/worker/assistant.hpp"
#include "btl_rdma/transport/worker/deferred_receives.hpp"
#include "btl_rdma/transport/worker/device_table.hpp"

namespace btl_rdma {

// The receive path: from the rings and the completion queues to the endpoints, and from there to a Sink.
//
// A Sink is called as `sink(endpoint, tag, bytes)` for each message, or with Pieces for the bytes. The
// polling members return how many frags and completions they have taken.
class Receiver {
  public:
    Receiver(const Fabric& fabric, Memory& memory, std::uint32_t expected_peers, DeferredWork& deferred)
        : rings_(memory), devices_(fabric, memory, expected_peers), deferred_(deferred) {}

    RingTable& rings() { return rings_; }
    DeviceTable& devices() { return devices_; }

    // Takes the ring's next frag. True if it was whole and none has begun to land behind it.
    template <class Sink>
    [[gnu::always_inline]] bool take_lone_frag(Locked /*proof*/, RingTable::Ring& ring, Sink sink,
                                               int& events) {
        if (!read_frag(ring, sink)) return false;
        events = 1;
        return !is_landing(ring.reader.next());
    }
    template <class Sink>
    [[gnu::always_inline]] int poll_rings(const Locked& /*proof*/, RingTable::Ring* first, Sink sink,
                                          std::uint32_t most_from_each) {
        int events = 0;
        for (RingTable::Ring* ring = first; (ring = RingTable::next_landing(ring)) != rings_.end(); ++ring)
            events += read_ring(*ring, sink, most_from_each);
        return events;
    }
    template <class Sink>
    [[gnu::always_inline]] int poll_cqs(Locked proof, Sink sink, std::uint32_t most_from_each) {
        int events = 0;
        devices_.poll_some([&](SharedCq & cq) __attribute__((always_inline)) {
            if (cq.poller.has_completion()) events += poll_cq(proof, cq, sink, most_from_each);
        });
        return events;
    }
    // True only if polling would find nothing. It reads only what belongs to the thread that polls.
    [[gnu::always_inline]] bool is_known_idle() {
        return devices_.are_known_empty() && RingTable::next_landing(rings_.begin()) == rings_.end();
    }
    // Has every stalled endpoint try again to post.
    void retry_stalled(const Locked& proof);

    // Takes in all that has arrived. Messages wait in DeferredReceives, since this thread runs no callback.
    void drain_without_callbacks(const ServiceGuard& proof);
    [[nodiscard]] bool has_deferred_receives() const { return !deferred_receives_.empty(); }
    // Those messages must be delivered before anything is polled again, or they would be overtaken.
    template <class Sink>
    [[gnu::noinline]] void deliver_deferred_receives(const Locked& /*proof*/, Sink sink) {
        while (!deferred_receives_.empty()) {
            const DeferredReceives::Entry entry = deferred_receives_.take();
            sink(*entry.endpoint, entry.tag, Bytes(entry.bytes));
        }
        resume_peers();
    }
    [[nodiscard]] bool has_receives_to_offer() const { return deferred_receives_.has_unoffered(); }
    // True if the assistant has taken any.
    bool offer_deferred_receives(const ServiceGuard& proof, Assistant& assistant);

  private:
    void resume_peers();

    // False unless the ring's next frag is whole and in its turn.
    template <class Sink>
    [[gnu::always_inline]] bool read_frag(RingTable::Ring& ring, Sink sink) {
        Endpoint& endpoint = Endpoint::of(*ring.endpoint);
        std::byte* const frag = ring.reader.next();
        const std::size_t length = landed_length(frag);
        if (length == 0 || !endpoint.rx().expects(*reinterpret_cast<const FragHeader*>(frag))) return false;
        take_frag(endpoint, sink, {frag, length}, nullptr);
        clear_slot(frag, length);
        ring.reader.advance(length);
        endpoint.on_consumed_from_ring(length);
        return true;
    }

    template <class Sink>
    [[gnu::noinline]] int read_ring(RingTable::Ring& ring, Sink sink, std::uint32_t most) {
        std::uint32_t count = 0;
        while (count < most && is_landing(ring.reader.next()) && read_frag(ring, sink)) ++count;
        return static_cast<int>(count);
    }

    template <class Sink>
    [[gnu::always_inline]] static void deliver(Endpoint& endpoint, Sink sink, std::uint8_t tag, Bytes bytes) {
        endpoint.count_message(bytes.size());
        sink(endpoint, tag, bytes);
    }

    // The frag has come in its turn, and is as long as its header says. `queue` is that of its receive
    // buffer, or null in a ring. True if the buffer is kept, and so is not to be recycled.
    template <class Sink>
    [[gnu::always_inline]] bool take_frag(Endpoint& endpoint, Sink sink, Bytes frag, ReceiveQueue* queue) {
        const auto& header = *reinterpret_cast<const FragHeader*>(frag.data());
        endpoint.note_frag(header);
        if (header.kind != static_cast<std::uint8_t>(FragKind::kMessage)) [[unlikely]] {
            return parse_frag(endpoint, sink, frag, queue);
        }
        deliver(endpoint, sink, header.tag, frag.subspan(kHeaderBytes));
        return false;
    }

    template <class Sink>
    [[gnu::noinline]] bool parse_frag(Endpoint& endpoint, Sink sink, Bytes frag, ReceiveQueue* queue) {
        bool is_kept = false;
        const bool is_valid = endpoint.parser().parse(
            frag, assembly_buffers_,
            [&](std::uint8_t tag, Pieces pieces) {
                if (pieces.size() == 1) return deliver(endpoint, sink, tag, pieces.front());
                endpoint.count_message(size_of(pieces));
                sink(endpoint, tag, pieces);
            },
            [&](FragKind kind, std::uint8_t tag, Bytes body) {
                // A control frag of any other kind could take the ring away while it is being read.
                return (queue != nullptr || kind == FragKind::kWindowReply) &&
                       endpoint.on_control(kind, tag, body);
            },
            [&] {
                return is_kept =
                           queue != nullptr && endpoint.kept_segments().keep(*queue, Frag::of(frag.data()));
            });
        if (!is_valid) endpoint.on_malformed_frag();
        if ((read_as<FragHeader>(frag.data()).kind & kAcknowledgeNow) != 0) endpoint.rx().force_ack();
        if (!endpoint.parser().is_within_message()) endpoint.kept_segments().give_back();
        return is_kept;
    }

    template <class Sink>
    [[gnu::noinline]] int poll_cq(Locked proof, SharedCq& cq, Sink sink, std::uint32_t most) {
        std::uint32_t count = 0;
        for (Completion completion; cq.poller.poll(completion);) {
            take_completion(proof, cq.device_index, completion, sink);
            if (++count == most) break;
        }
        return static_cast<int>(count);
    }

    template <class Sink>
    [[gnu::always_inline]] void take_completion(Locked proof, std::uint8_t device,
                                                const Completion& completion, Sink sink) {
        const bool succeeded = completion.status == IBV_WC_SUCCESS;
        const Fault failure{Fault::Kind::kCompletion, completion.status};
        if (RcConnection::is_send(completion.id)) [[unlikely]] {
            RcConnection& connection = RcConnection::of_send(completion.id);
            Endpoint& endpoint = Endpoint::of(connection.endpoint());
            if (connection.is_stopped()) return;  // its stripes are redone, whatever it reports now
            return succeeded ? endpoint.on_send_completion(connection, completion.id)
                             : endpoint.on_fault(connection, failure);
        }
        Frag& frag = *reinterpret_cast<Frag*>(completion.id);
        RcConnection* connection = devices_.find(proof, device, completion.qp_number);
        if (connection == nullptr || !connection->is_primary()) {
            if (SharedReceives* srq = devices_.queues(device)->srq(); srq != nullptr && frag.srq != 0)
                srq->queue().recycle(&frag);
            return;
        }
        Endpoint& endpoint = Endpoint::of(connection->endpoint());
        const bool is_taken =
            succeeded && !connection->is_stopped() && is_next(endpoint, sink, frag, completion.bytes);
        bool is_kept = false;
        if (is_taken && frag.header().length == completion.bytes) [[likely]] {
            is_kept = take_frag(endpoint, sink, {frag.bytes(), completion.bytes}, &connection->receives());
        } else if (is_taken) {
            endpoint.on_malformed_frag();
        }
        if (!is_kept && !connection->recycle(frag, succeeded))
            endpoint.on_fault(*connection, {Fault::Kind::kRefusedPost, EIO});
        if (is_taken) return endpoint.on_consumed_receive_buffer(*connection);
        endpoint.on_fault(*connection, succeeded ? Fault{Fault::Kind::kOutOfSequence} : failure);
    }

    // False if the frag is not the next, even after all that went ahead of it through the ring.
    template <class Sink>
    [[gnu::always_inline]] bool is_next(Endpoint& endpoint, Sink sink, Frag& frag, std::size_t length) {
        if (length < kHeaderBytes || length > kFragBytes) return false;
        if (endpoint.rx().expects(frag.header())) [[likely]] {
            return true;
        }
        if (RingTable::Ring* ring = rings_.find(endpoint)) read_ring(*ring, sink, kMaxFragsInFlight);
        return endpoint.rx().expects(frag.header());
    }

    RingTable rings_;
    DeviceTable devices_;
    DeferredReceives deferred_receives_;
    std::vector<Endpoint*> paused_;  // because `deferred_receives_` was full
    AssemblyBuffers assembly_buffers_;
    DeferredWork& deferred_;
};

}  // namespace btl_rdma
