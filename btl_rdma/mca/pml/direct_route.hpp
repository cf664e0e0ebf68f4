// The way to a peer whose BTL is the plugin's: straight to its transport.
#pragma once

#include <atomic>

#include "btl_rdma/mca/pml/route.hpp"
#include "btl_rdma/mca/shared_transport.hpp"

namespace btl_rdma::pml {

class DirectRoute final : public Route {
  public:
    DirectRoute(SharedTransport& transport, Peer& peer) : transport_(transport), peer_(peer) {
        transport.describe(*this, peer);
    }

    void prepare() override { transport_.prepare(peer_); }
    matching::Offer offer(Bytes bytes) override;
    void withdraw(const matching::Offer& offer) override;
    bool send(matching::Parcel& parcel, const ServiceGuard* service) override;
    bool fetch(matching::Fetch& fetch, const ServiceGuard* service) override;
    void give_up() override;

  private:
    SharedTransport& transport_;
    Peer& peer_;
};

PmlUpcalls upcalls_for(Threading threading);

// Runs the engine on the service thread.
class EngineAssistant final : public Assistant {
  public:
    bool on_message(Peer& peer, std::uint8_t tag, Bytes bytes) override;
    bool on_sent(Outgoing& outgoing) override;
    bool on_transferred(Transfer& transfer) override;
    void go_on(const ServiceGuard& proof) override;
    [[nodiscard]] bool is_busy() const override;

  private:
    std::uint32_t polls_seen_ = 0;
    std::size_t eager_bytes_ = 0;  // taken since the application last polled
};

}  // namespace btl_rdma::pml
