#include "connect/rdmacm/rdmacm.hpp"

#include "connect/rdmacm/cm_connector.hpp"

namespace btl_rdma::cpc {
namespace {

sockaddr_storage local_address(const Port& port, std::size_t index, std::uint16_t service) {
    return port.addresses[index].to_socket_address(service, port.bindings[index].interface_index);
}

std::string failure_at(const Port& port, std::size_t index, const Error& error) {
    return port.addresses[index].to_string() + ": " + error.what();
}

class RdmacmConnector final : public CmConnector {
  public:
    explicit RdmacmConnector(const Surroundings& surroundings) : CmConnector(surroundings, RDMA_PS_TCP) {}

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kRdmacm; }

    // Never on the wildcard address, which would take calls on ports that the user has excluded.
    void listen(const Port& port, ModexEntry& modex) override {
        ListenPorts& listening = modex.listen_ports[port.index];
        std::string first_failure;
        for (std::size_t index = 0; index < port.addresses.size(); ++index) {
            try {
                listening.rdmacm_services.at(index) = listen_on(
                    port, [&](std::uint16_t service) { return local_address(port, index, service); });
            } catch (const Error& error) {
                if (first_failure.empty()) first_failure = failure_at(port, index, error);
                surroundings_.log.explain("rdmacm does not listen on " + failure_at(port, index, error));
            }
        }
        if (!listening.offers(kind())) throw Error(first_failure);
    }

    [[nodiscard]] std::vector<Path> ways(const Route& route, const ModexEntry& peer) override {
        if (surroundings_.modex.listen_ports[route.local_port].rdmacm_services.at(route.local_address) == 0)
            return {};
        if (service_of(route, peer) == 0 || source_of(route).is_v4() != destination_of(route, peer).is_v4())
            return {};
        return {Path{this, route, 0, !route.is_rail}};
    }

    [[nodiscard]] std::string describe(const Path& way, const ModexEntry& peer) const override {
        return source_of(way.route).to_string() + " to " + destination_of(way.route, peer).to_string() +
               " port " + std::to_string(service_of(way.route, peer));
    }

    std::unique_ptr<Call> dial(const Path& way, const ModexEntry& peer) override {
        return call(way.route, peer, service_of(way.route, peer), CmCall::Role::kCaller);
    }
    std::unique_ptr<Call> probe(const Path& way, const ModexEntry& peer) override {
        return call(way.route, peer, 0, CmCall::Role::kProbe);
    }

  private:
    [[nodiscard]] const IpAddress& source_of(const Route& route) const {
        return surroundings_.fabric.ports[route.local_port].addresses[route.local_address];
    }
    static const IpAddress& destination_of(const Route& route, const ModexEntry& peer) {
        return peer.ports[route.remote_port].addresses[route.remote_address];
    }
    static std::uint16_t service_of(const Route& route, const ModexEntry& peer) {
        return peer.listen_ports[route.remote_port].rdmacm_services.at(route.remote_address);
    }

    std::unique_ptr<Call> call(const Route& route, const ModexEntry& peer, std::uint16_t service,
                               CmCall::Role role) {
        const Port& port = surroundings_.fabric.ports[route.local_port];
        auto call = std::make_unique<CmCall>(kind(), port, surroundings_, create_id(), role);
        const unsigned scope = port.bindings[route.local_address].interface_index;
        call->resolve(local_address(port, route.local_address, 0),
                      destination_of(route, peer).to_socket_address(service, scope));
        return call;
    }
};

}  // namespace

void try_rdmacm(const Port& port) {
    const CmChannel channel = open_cm_channel();
    std::string first_failure;
    for (std::size_t index = 0; index < port.addresses.size(); ++index) {
        try {
            bind_cm_id(*channel, RDMA_PS_TCP, local_address(port, index, 0), port);
            return;
        } catch (const Error& error) {
            if (first_failure.empty()) first_failure = failure_at(port, index, error);
        }
    }
    throw Error(first_failure);
}

std::unique_ptr<Connector> make_rdmacm(const Surroundings& surroundings) {
    return std::make_unique<RdmacmConnector>(surroundings);
}

}  // namespace btl_rdma::cpc
