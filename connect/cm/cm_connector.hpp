// What the rdmacm and ibcm connectors share: the event channel and the listeners.
#pragma once

#include <functional>
#include <map>

#include "connect/cm/cm_attempt.hpp"
#include "connect/port_range.hpp"

namespace btl_rdma::cpc {

// An AF_IB address, whose service ID ends in the port number. For binding, port number 0 asks for any.
sockaddr_storage ib_address(const Gid& gid, std::uint16_t pkey, std::uint16_t port_number);

CmChannel open_cm_channel();
CmId create_cm_id(rdma_event_channel& channel, rdma_port_space space);
// Makes an rdma_cm_id that is bound to the address. Throws Error, also if the address belongs to another port
// than `port`.
CmId bind_cm_id(rdma_event_channel& channel, rdma_port_space space, sockaddr_storage address,
                const Port& port);

class CmConnector : public Connector {
  public:
    CmConnector(const CpcContext& context, rdma_port_space space);
    ~CmConnector() override;

    void stop_listening() override { listeners_.clear(); }

  protected:
    // Listens on a free port number of btl_rdma_port_range, and returns that number. Throws Error.
    std::uint16_t listen_on(const Port& port,
                            const std::function<sockaddr_storage(std::uint16_t port_number)>& address_for);
    [[nodiscard]] CmId create_id() const { return create_cm_id(*channel_, space_); }

    const CpcContext& context_;

  private:
    struct Listener {
        CmId id;
        std::uint8_t port_index;
    };

    void read_events();
    void on_request(const rdma_cm_id* listener, rdma_cm_id* id, const CmEvent& event);

    rdma_port_space space_;
    PortRange range_;
    CmChannel channel_;
    std::map<const rdma_cm_id*, Listener> listeners_;
};

}  // namespace btl_rdma::cpc
