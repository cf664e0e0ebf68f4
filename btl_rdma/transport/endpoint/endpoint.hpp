#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "btl_rdma/transport/endpoint/buffer_reclaim.hpp"
#include "btl_rdma/transport/endpoint/connection_set.hpp"
#include "btl_rdma/transport/endpoint/endpoint_state.hpp"
#include "btl_rdma/transport/endpoint/fault_history.hpp"
#include "btl_rdma/transport/endpoint/frag_sender.hpp"
#include "btl_rdma/transport/endpoint/gpu_rails.hpp"
#include "btl_rdma/transport/endpoint/peer.hpp"
#include "btl_rdma/transport/endpoint/peer_routes.hpp"
#include "btl_rdma/transport/endpoint/ring_loan.hpp"
#include "btl_rdma/transport/endpoint/traffic_marks.hpp"
#include "btl_rdma/transport/queues/deferred_work.hpp"
#include "btl_rdma/transport/queues/kept_segments.hpp"
#include "btl_rdma/transport/queues/reconcile_queue.hpp"
#include "btl_rdma/transport/rma/emulated_rma.hpp"
#include "btl_rdma/transport/rma/transfer_queue.hpp"
#include "btl_rdma/transport/wire/frag_parser.hpp"

namespace btl_rdma {

// Everything between this process and one peer. It outlives its connections, and the frags' numbers with it.
// It feeds what happens to its EndpointState, and posts what that state allows.
//
// Only the holder of the transport's lock can reach an endpoint. The members that take a ServiceGuard are
// for the service thread alone. An endpoint never calls upwards: it leaves work for `progress` in
// DeferredWork, and for the service thread in the ReconcileQueue.
class Endpoint : public EndpointHandle {
  public:
    static Endpoint& of(EndpointHandle& handle) { return static_cast<Endpoint&>(handle); }

    // A process that connects to itself has two endpoints for that, and the passive one never connects.
    enum class Role : bool { kActive, kPassive };
    Endpoint(Peer& peer, Role role, SendPools& pools, RingTable& rings, WindowTable& windows,
             DeferredWork& deferred, ReconcileQueue& reconcile, Statistics& statistics);

    [[nodiscard]] Peer& peer() const { return peer_; }
    [[nodiscard]] const EndpointState& state() const { return state_; }
    TxWindow& tx() { return sender_.tx(); }
    RxWindow& rx() { return sender_.rx(); }
    [[nodiscard]] const ConnectionSet& connections() const { return connections_; }
    [[nodiscard]] const FaultHistory& faults() const { return faults_; }
    // Null until the peer's modex entry has been fetched. It never changes afterwards.
    [[nodiscard]] const PeerRoutes* routes() const { return routes_ ? &*routes_ : nullptr; }
    [[nodiscard]] bool has_ever_connected() const { return has_ever_connected_; }
    [[nodiscard]] std::uint64_t last_used() const { return last_used_; }
    void note_use() { last_used_ = deferred_.note_activity(); }
    // Posts whatever can be posted, most urgent first.
    void post_pending();

    // Work from the user.

    // True if the message has been handed to the device. False has no effect.
    [[gnu::always_inline]] bool send_fast(const Message& message) {
        const FragSender::Result result = sender_.send_fast(message);
        if (result == FragSender::Result::kPostRefused) [[unlikely]] {
            check_posts(*connections_.primary());
        }
        return result != FragSender::Result::kNotSent;
    }
    // True if the message has been handed to the device. Otherwise it waits in `waiter`, unless that is null.
    [[gnu::always_inline]] bool send(const Message& message, Outgoing* waiter) {
        const FragSender::Result result = sender_.send_on_credit(message);
        if (result == FragSender::Result::kNotSent) return send_or_queue(message, waiter);
        note_use();
        if (result == FragSender::Result::kPostRefused) check_posts(*connections_.primary());
        return true;
    }
    void submit(Transfer& transfer);
    // As GpuRails::plan.
    DeviceSet plan_for_gpu(const Transfer& transfer, DeviceSet nearest);
    // Says farewell once everything has been delivered. New work takes that back.
    void leave();
    [[nodiscard]] bool has_left() const;
    [[nodiscard]] bool has_undelivered_work() const;
    void set_routes(PeerRoutes routes);
    // Has `progress` fetch the peer's modex entry.
    void ask_for_routes();
    // False, and the request is dropped, if the peer has gone meanwhile. The launcher of Open MPI 5.0 never
    // answers a question about a job that has ended.
    bool confirm_request_for_routes();
    void on_connect_failed();
    // Whether a failure may be no more than the result of the peer's own abort or crash.
    enum class Suspicion : bool { kNone, kPeerDied };
    struct Failure {
        std::string reason;
        Suspicion suspicion = Suspicion::kNone;
    };
    // Nothing more is tried. The service thread reports `reason`, and then all work fails.
    void fail_permanently(std::string reason, Suspicion suspicion = Suspicion::kNone);

    // What the Receiver has found.

    FragParser& parser() { return parser_; }
    KeptSegments& kept_segments() { return kept_segments_; }
    // Each frag that comes in its turn is first noted, then delivered or given to `on_control`, then
    // consumed.
    void note_frag(const FragHeader& header) { sender_.tx().note_acknowledgement(header); }
    void count_message(std::size_t bytes) { sender_.counters().count_received(bytes); }
    // False for a frag that no peer can mean.
    bool on_control(FragKind kind, std::uint8_t tag, Bytes body);
    [[gnu::cold]] void on_malformed_frag();
    [[gnu::always_inline]] void on_consumed_from_ring(std::size_t length) {
        rx().consumed_from_ring(length);
        if (rx().must_acknowledge()) [[unlikely]] {
            post_pending();
        }
    }
    [[gnu::always_inline]] void on_consumed_receive_buffer(RcConnection& primary) {
        rx().consumed_receive_buffer();
        note_proof(primary);
        note_use();
        loan_.on_credit_used(primary);
        if (rx().must_acknowledge() || rx().has_loan_news()) [[unlikely]] {
            post_pending();
        }
    }
    void on_send_completion(RcConnection& connection, std::uint64_t id);
    [[gnu::cold]] void on_fault(RcConnection& connection, const Fault& fault);
    // Tells the peer to hold its messages, since DeferredReceives is full. False if it has been told already.
    bool pause_peer();
    // Lets the peer send messages again.
    void resume_peer();
    // For an endpoint that has been taken out of DeferredWork::stalled.
    void retry();
    // Whether it waits to do something that no call of the application will come back for.
    [[nodiscard]] bool needs_service() const;

    // The life of its connections, which service/ drives.

    void attach(const ServiceGuard& proof, RcConnection& connection);
    void start(const ServiceGuard& proof, RcConnection& connection, const ConnectionTerms& terms);
    // Recovery::recover calls these four for a connection that has been stopped and drained. `note_loss`
    // returns whether the connection was in use, and its end not agreed.
    void requeue(const ServiceGuard& proof, RcConnection& connection);
    bool note_loss(const ServiceGuard& proof, const RcConnection& connection);
    void detach(const ServiceGuard& proof, RcConnection& connection);
    void await_resync(const ServiceGuard& proof, RcConnection& primary);
    // A driver may flush its queue pairs before it says that their port is down. True if that explains the
    // loss from which the endpoint is recovering.
    bool explain_loss(const ServiceGuard& proof, const Port& port, const Fault& fault);

    // What the service thread is to do, besides dropping the connections that are broken or unwanted.
    struct PendingActions {
        bool connect = false;
        std::optional<Failure> failure;  // to be reported, after which `on_failure_reported` is due
    };
    PendingActions take_pending_actions(const ServiceGuard& proof);
    void on_failure_reported(const ServiceGuard& proof);
    void schedule_reconcile();

    // Whether it is open, and the user has not asked it to leave.
    [[nodiscard]] bool is_in_use() const { return state_.is(EndpointState::State::kOpen) && !is_leaving_; }
    [[nodiscard]] bool is_idle() const;
    [[nodiscard]] bool lacks_rail_for_atomic() const { return transfers_.lacks_rail_for_atomic(); }
    [[nodiscard]] bool wants_for_gpu(const Route& route) const;
    // No secondary connection could be made on the route.
    void on_route_failed(const ServiceGuard& proof, const Route& route, bool is_to_blame);
    void ask_to_close(const ServiceGuard& proof);
    TrafficMarks& traffic_marks(const ServiceGuard& /*proof*/) { return traffic_marks_; }
    // Asks the peer for the ring and the credits that it has been lent, if it has any.
    void take_back_loan(const ServiceGuard& proof);
    // Has the peer acknowledge what it has, and use up so many receive buffers.
    void ask_for_flush(const ServiceGuard& proof, std::uint8_t buffers);

  private:
    using Event = EndpointState::Event;
    using State = EndpointState::State;

    void apply(Event event) { carry_out(state_.on(event)); }
    void carry_out(EndpointState::Actions actions);
    [[nodiscard]] bool wants_connection() const {
        return state_.wants_connection() && role_ == Role::kActive;
    }
    [[nodiscard]] bool has_queued_work() const;
    [[nodiscard]] bool has_other_routes() const { return routes_ && routes_->routes.size() > 1; }
    void note_new_work();
    void fail_work();
    void publish_devices();
    void note_proof(RcConnection& connection) {
        if (connection.note_proof()) [[unlikely]] {
            schedule_reconcile();
        }
    }

    [[gnu::noinline]] bool send_or_queue(const Message& message, Outgoing* waiter);
    void send_frags(WrBatch& batch);
    void send_loan_news(WrBatch& batch);
    void send_closing(WrBatch& batch);
    void post_transfers(const PeerRoutes& routes);
    [[gnu::noinline]] void post_gpu_transfers(const PeerRoutes& routes);
    bool post_for_gpu(const PeerRoutes& routes);
    GpuRails& gpu_rails();
    [[nodiscard]] bool must_acknowledge() const;
    [[nodiscard]] bool may_send_messages() const;
    void after_posting();
    void stall();
    [[gnu::cold]] void on_refused_post(RcConnection& connection);
    void check_posts(RcConnection& connection) {
        if (connection.sends().post_errno() != 0) on_refused_post(connection);
    }

    FragSender sender_;
    Peer& peer_;
    EndpointState state_;
    ConnectionSet connections_;
    TransferQueue transfers_;
    EmulatedRma emulated_;
    RingLoan loan_;
    BufferReclaim reclaim_;
    FragParser parser_;
    KeptSegments kept_segments_;
    FaultHistory faults_;
    std::optional<PeerRoutes> routes_;
    std::unique_ptr<GpuRails> gpu_rails_;  // made on first use
    Failure failure_;                      // why the state is kFailing

    DeferredWork& deferred_;
    ReconcileQueue& reconcile_;
    Statistics& statistics_;

    Role role_;
    // What the two programs have said. New work clears both.
    bool is_leaving_ = false;     // a farewell is to follow all other work
    bool peer_has_left_ = false;  // it has said farewell, so frags that it has not acknowledged are given up
    // Whether the endpoint is on each of these lists.
    bool is_stalled_ = false;
    bool is_reconcile_due_ = false;
    bool is_awaiting_modex_ = false;
    bool has_ever_connected_ = false;
    bool is_waiting_for_credits_ = false;  // keeps a stall from being counted twice

    TrafficMarks traffic_marks_;
    PeerCounters counters_;
    std::uint64_t rdma_completions_ = 0;
    std::uint64_t last_used_ = 0;
};

}  // namespace btl_rdma
