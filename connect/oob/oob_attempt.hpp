// One attempt to connect over the TCP side channel. With no connection manager, it fills in the queue pair's
// address vector itself.
#pragma once

#include "connect/oob/stream.hpp"
#include "connect/sa/path_cache.hpp"

namespace btl_rdma::cpc {

class OobAttempt final : public Attempt {
  public:
    // `address` is an index into the port's addresses.
    OobAttempt(const CpcContext& context, const Port& local_port, std::uint8_t address,
               std::unique_ptr<Stream> stream);

    void resolve(const sockaddr_storage& side_channel, const Route& route, const Gid& destination);
    void probe(const sockaddr_storage& side_channel);
    // Gives the acceptor's attempt the request that it answers. `record` is needed only across subnets.
    void take(const Frame& request, const std::optional<sa::PathRecord>& record);

    void attach(ibv_qp* queue_pair) override;
    void request(const Handshake& request) override;
    void take_reply(const Handshake& reply) override;
    void confirm() override;
    void accept(const Handshake& reply) override;
    void reject(const Handshake& reject) override;
    void doubt_route() override;
    [[nodiscard]] ibv_mtu largest_mtu() const override;
    [[nodiscard]] AttemptError cause_of_silence() const override {
        return lookup_ ? AttemptError::kRouteDead : AttemptError::kSideChannelSilent;
    }

  private:
    [[nodiscard]] bool is_infiniband() const { return port.kind == PortKind::kInfiniBand; }
    [[nodiscard]] bool needs_router() const {
        return is_infiniband() && !in_same_subnet(port.gid, theirs_.gid);
    }
    Stream::OnEnd on_end();
    void require_path() const;
    void on_path(const sa::PathResult& result);
    void on_step_done();
    void on_answer(std::span<const std::uint8_t> bytes);
    void on_confirmation(std::span<const std::uint8_t> bytes);
    void send(const Handshake& handshake);
    [[nodiscard]] ibv_ah_attr address_vector() const;
    void make_ready(const Handshake& reply);
    void watch_for_disconnect();

    const CpcContext& context_;
    std::uint8_t address_;
    Frame ours_;
    Frame theirs_;
    std::optional<sa::PathRecord> record_;
    std::unique_ptr<sa::PathLookup> lookup_;
    // What `resolve` still waits for: the TCP connection and, on InfiniBand, the path record.
    int steps_left_ = 0;
    ibv_qp* queue_pair_ = nullptr;
    std::unique_ptr<Stream> stream_;
};

}  // namespace btl_rdma::cpc
