// One attempt to connect through the kernel's connection manager, by IP address (rdmacm) or by GID (ibcm).
#pragma once

#include <rdma/rdma_cma.h>

#include <optional>

#include "connect/cm/background_call.hpp"
#include "connect/connector.hpp"
#include "connect/queue_pair_setup.hpp"
#include "connect/sa/path_cache.hpp"

namespace btl_rdma::cpc {

using CmChannel = Owner<rdma_event_channel, rdma_destroy_event_channel>;
using CmId = Owner<rdma_cm_id, rdma_destroy_id>;

// Throws Error unless the kernel has bound the rdma_cm_id to `port`.
void require_port(const rdma_cm_id& id, const Port& port);

// A copy of an rdma_cm_event. The original is acknowledged at once, since its rdma_cm_id cannot be destroyed
// until then.
struct CmEvent {
    rdma_cm_event_type type;
    int status;
    std::optional<Handshake> handshake;
};

// The `context` of the attempt's rdma_cm_id points to the attempt, which is how events find it.
class CmAttempt final : public Attempt {
  public:
    enum class Role { kInitiator, kAcceptor, kProbe };

    CmAttempt(ConnectorKind connector_kind, const Port& local_port, const CpcContext& context, CmId id,
              Role role);
    ~CmAttempt() override;

    void resolve(sockaddr_storage source, sockaddr_storage destination);
    // Acts on an event of the attempt's rdma_cm_id. This may destroy the attempt.
    void handle(const CmEvent& event);

    void attach(ibv_qp* queue_pair) override;
    void request(const Handshake& request) override;
    void take_reply(const Handshake& reply) override;
    void confirm() override;
    void accept(const Handshake& reply) override;
    void reject(const Handshake& reject) override;
    void note_traffic() override;
    void doubt_route() override;
    [[nodiscard]] bool is_own_proof() const override { return is_iwarp(); }
    // The kernel's iWARP connection manager makes rdma_destroy_id wait for the answer to a request.
    [[nodiscard]] bool can_withdraw() const override { return !is_iwarp() || stage_ != Stage::kRequested; }
    [[nodiscard]] bool is_request_sent() const override { return !connecting_; }

  private:
    enum class Stage { kAddress, kRoute, kReady, kRequested, kAnswered, kConnected };

    [[nodiscard]] bool is_iwarp() const { return port.kind == PortKind::kIwarp; }
    [[nodiscard]] rdma_cm_id* id() const { return id_.get(); }
    [[nodiscard]] Gid destination_gid() const;
    void end(const Error& error);
    void resolve_route();
    void on_path(const sa::PathResult& result);
    bool advance(Stage from, Stage to);
    void on_address_resolved();
    void on_route_resolved();
    void on_connect_returned(int error_number);
    void on_response(const CmEvent& event);
    void on_failure(const CmEvent& event);
    void send_probe();
    [[nodiscard]] Transition transition_to(ibv_qp_state state) const;
    [[nodiscard]] rdma_conn_param parameters(const HandshakeBytes& bytes, std::uint8_t read_depth) const;
    void make_ready(const Handshake& reply);

    const CpcContext& context_;
    Role role_;
    Stage stage_;
    ibv_qp* queue_pair_ = nullptr;
    CompletionQueue probe_completions_;
    QueuePair probe_queue_pair_;
    CmId id_;
    std::unique_ptr<sa::PathLookup> lookup_;
    HandshakeBytes request_{};
    rdma_conn_param offer_{};
    std::optional<BackgroundCall> connecting_;  // last, since its thread uses the members above
};

}  // namespace btl_rdma::cpc
