#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/fabric/pairing.hpp"
#include "btl_rdma/transport/endpoint/fault.hpp"
#include "btl_rdma/transport/queues/credit_slot_pool.hpp"
#include "btl_rdma/transport/queues/device_queues.hpp"
#include "btl_rdma/transport/queues/endpoint_handle.hpp"
#include "btl_rdma/transport/rma/rail.hpp"
#include "connect/connection.hpp"

namespace btl_rdma {

// One reliable-connected queue pair to a peer, with its credit slot and its share of the device's queues. An
// endpoint's primary connection carries all its frags, and its secondary connections carry only stripes.
// A connection calls nobody: it records what happens to it, and its endpoint decides what follows.
class alignas(2 * SendQueue::kNoSlot) RcConnection {
  public:
    // The id of a receive's completion is the address of its Frag. A send queue's id is the address of its
    // connection with bit 0 set, and the alignment leaves the bits between free for the queue.
    static bool is_send(std::uint64_t id) { return (id & kSendBit) != 0; }
    static RcConnection& of_send(std::uint64_t id) {
        return *reinterpret_cast<RcConnection*>(id & ~(kSendBit | SendQueue::kOwnIdBits));
    }

    // Throws Error if the device has no queue pair to give, or memory cannot be pinned.
    RcConnection(EndpointHandle& endpoint, const ConnectionKey& key, const ConnectionEnds& ends,
                 DeviceQueues& queues, CreditSlotPool& credit_slots, ReceivePools& receive_pools);
    RcConnection(const RcConnection&) = delete;
    RcConnection& operator=(const RcConnection&) = delete;

    [[nodiscard]] EndpointHandle& endpoint() const { return endpoint_; }
    [[nodiscard]] const ConnectionKey& key() const { return key_; }
    [[nodiscard]] const ConnectionEnds& ends() const { return ends_; }
    [[nodiscard]] const Port& port() const { return *ends_.local_port; }
    [[nodiscard]] const Capabilities& capabilities() const { return port().device->capabilities; }
    [[nodiscard]] std::uint8_t device_index() const { return device_index_; }
    [[nodiscard]] bool is_primary() const { return key_.slot == 0; }
    [[nodiscard]] bool is_on(const Route& route) const {
        return route.joins(port().index, ends_.remote_port);
    }
    [[nodiscard]] std::uint32_t qp_number() const { return qp_number_; }
    [[nodiscard]] ibv_qp* queue_pair() const { return queue_pair_.handle.get(); }
    Rail& rail() { return rail_; }
    [[nodiscard]] const Rail& rail() const { return rail_; }
    SendQueue& sends() { return rail_.sends(); }

    // The handshake. `post_base_receives` throws Error if the device refuses them.
    void post_base_receives();
    [[nodiscard]] const CreditSlot& credit_slot() const { return words_->incoming; }
    [[nodiscard]] RemoteAddress credit_slot_address() const;
    [[nodiscard]] std::uint32_t base_credits() const { return reservation_.base_credits(); }
    [[nodiscard]] std::uint16_t connection_tag() const { return reservation_.connection_tag(); }
    void set_peer_credit_slot(const RemoteAddress& slot) { peer_credit_slot_ = slot; }
    // Before it starts, a connection is proven by anything that completes on it. `note_proof` returns whether
    // that is new.
    void post_proof(const ServiceGuard& proof);
    bool note_proof() { return !std::exchange(is_proven_, true); }
    [[nodiscard]] bool is_proven() const { return is_proven_; }
    void start(const ServiceGuard& proof, const ConnectionTerms& terms);

    [[nodiscard]] bool is_started() const { return is_started_; }
    [[nodiscard]] Clock::time_point started_at() const { return started_at_; }
    [[nodiscard]] bool is_stopped() const { return is_stopped_; }
    // Whether it has started, and has neither a fault nor been stopped.
    [[nodiscard]] bool is_up() const { return is_started_ && !is_stopped_ && !fault_; }
    // An iWARP responder is up, but cannot send, until the initiator has.
    bool can_send() { return can_send_ || has_become_ready(); }
    [[nodiscard]] const Fault& fault() const { return fault_; }
    // Keeps the first fault that names a cause.
    void note_fault(const Fault& fault);

    void add_acknowledgement(WrBatch& batch, std::uint64_t count);

    // The receive queue of a primary connection, which is the device's SRQ or a private one.
    ReceiveQueue& receives() { return *receives_; }
    [[nodiscard]] bool has_private_rq() const { return private_rq_.has_value(); }
    [[nodiscard]] std::uint32_t max_credits() const;
    // Takes back a receive buffer that has completed. False if the device refuses it.
    bool recycle(Frag& frag, bool succeeded);

    // Keepalive. `check_life` is called `seconds` after its last call. It spends one of `keepalives_left` if
    // it has to ask whether the peer's adapter is still there, and returns false if that has been silent for
    // too long. `is_falling_silent` foretells that result, unless something is heard first.
    void note_heard() { silent_seconds_ = 0; }
    [[nodiscard]] bool is_falling_silent(std::uint32_t seconds) const;
    bool check_life(std::uint32_t seconds, std::uint32_t& keepalives_left);

    // The end, in this order. After `stop` nothing lands or leaves. The completion queues are polled before
    // and after `destroy_queue_pair`.
    void stop(const ServiceGuard& proof);
    // In place of `stop`, for a connection that never started and whose driver still has the queue pair.
    void set_aside(const ServiceGuard& /*proof*/) { is_stopped_ = true; }
    void destroy_queue_pair(const ServiceGuard& /*proof*/) { queue_pair_.handle.reset(); }
    // A queue pair that broke in the middle of a frag may have taken a buffer of the SRQ that never
    // completes.
    void recover_srq_buffers(const ServiceGuard& proof);

  private:
    static constexpr std::uint64_t kSendBit = 1;

    bool has_become_ready();
    [[nodiscard]] Rail::FenceWords fence_words() const;
    [[nodiscard]] LocalSpan span_of(const Le64& word) const;

    EndpointHandle& endpoint_;
    ConnectionKey key_;
    ConnectionEnds ends_;
    std::uint8_t device_index_;
    bool can_send_ = false;
    bool is_proven_ = false;
    bool is_started_ = false;
    bool is_stopped_ = false;
    Fault fault_;
    std::uint32_t silent_seconds_ = 0;
    Clock::time_point started_at_;
    RemoteAddress peer_credit_slot_;
    CreditSlotPool::Lease words_;
    DeviceQueues::Reservation reservation_;
    std::optional<ReceiveQueue> private_rq_;
    ReceiveQueue* receives_;
    QpWithCaps queue_pair_;
    std::uint32_t qp_number_;
    Rail rail_;
};

}  // namespace btl_rdma
