// One call over the side channel. With no connection manager, it addresses the queue pair itself.
#pragma once

#include "connect/oob/stream.hpp"
#include "connect/sa/path_cache.hpp"

namespace btl_rdma::cpc {

class OobCall final : public Call {
  public:
    // `address` is an index into the port's; `sequence` is the first packet sequence number.
    OobCall(const Surroundings& surroundings, const Port& local_port, std::uint8_t address,
            std::uint32_t sequence, std::unique_ptr<Stream> stream);

    void dial(const sockaddr_storage& side_channel, const Route& route, const PortDescription& remote);
    void probe(const sockaddr_storage& side_channel);
    // At the acceptor. `path` is needed only across subnets.
    void take(const Frame& request, const std::optional<sa::PathRecord>& path);

    void attach(ibv_qp* queue_pair) override;
    void request(const Handshake& request) override;
    void confirm(const Handshake& reply) override;
    void accept(const Handshake& reply) override;
    void reject(const Handshake& reject) override;
    [[nodiscard]] ibv_mtu largest_mtu() const override;

  private:
    [[nodiscard]] bool is_infiniband() const { return port.kind == PortKind::kInfiniBand; }
    [[nodiscard]] bool needs_router() const {
        return is_infiniband() && !in_same_subnet(port.gid, theirs_.gid);
    }
    Stream::OnEnd on_end();
    void require_path() const;
    void on_step_done();
    void on_answer(std::span<const std::uint8_t> bytes);
    void on_confirmation(std::span<const std::uint8_t> bytes);
    void send(const Handshake& handshake);
    [[nodiscard]] ibv_ah_attr address_vector() const;
    void make_ready(const Handshake& reply);
    void settle();

    const Surroundings& surroundings_;
    std::uint8_t address_;
    Frame ours_;
    Frame theirs_;
    std::optional<sa::PathRecord> path_;
    std::unique_ptr<sa::PathLookup> lookup_;
    int steps_left_ = 0;  // of dialing: the TCP connection and the path
    ibv_qp* queue_pair_ = nullptr;
    std::unique_ptr<Stream> stream_;
};

}  // namespace btl_rdma::cpc
