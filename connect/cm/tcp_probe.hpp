#pragma once

#include <sys/socket.h>

#include "connect/oob/stream.hpp"

namespace btl_rdma::cpc {

// Asks whether an iWARP peer's host is alive. The adapter shares its address with the host's own TCP, and
// several drivers refuse to call port 0, or cannot be made to give up.
class TcpProbe final : public Attempt {
  public:
    // Throws Error.
    TcpProbe(const CpcContext& context, const Port& local_port, const sockaddr_storage& source,
             const sockaddr_storage& destination)
        : Attempt(ConnectorKind::kRdmacm, local_port), stream_(context.loop, bound_socket(source)) {
        stream_.connect(
            destination,
            [&context, this] {
                context.events.on_ended(*this, AttemptError::kDisconnected, "the host answered");
            },
            [&context, this](const AttemptFailed& error) {
                context.events.on_ended(*this, error.cause(), error.what());
            });
    }

  private:
    static UniqueFd bound_socket(const sockaddr_storage& source) {
        UniqueFd socket = open_socket(source);
        check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&source), length_of(source)),
              "cannot bind the address");
        return socket;
    }

    // A probe takes no part in a handshake.
    void attach(ibv_qp* /*queue_pair*/) override {}
    void request(const Handshake& /*request*/) override {}
    void take_reply(const Handshake& /*reply*/) override {}
    void confirm() override {}
    void accept(const Handshake& /*reply*/) override {}
    void reject(const Handshake& /*reject*/) override {}

    Stream stream_;
};

}  // namespace btl_rdma::cpc
