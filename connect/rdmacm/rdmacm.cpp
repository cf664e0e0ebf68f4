#include "connect/rdmacm/rdmacm.hpp"

#include "connect/cm/cm_connector.hpp"
#include "connect/cm/tcp_probe.hpp"

namespace btl_rdma::cpc {
namespace {

sockaddr_storage local_address(const Port& port, std::size_t index, std::uint16_t port_number) {
    return port.addresses[index].to_socket_address(port_number, port.bindings[index].interface_index);
}

std::string failure_at(const Port& port, std::size_t index, const Error& error) {
    return port.addresses[index].to_string() + ": " + error.what();
}

class RdmacmConnector final : public CmConnector {
  public:
    explicit RdmacmConnector(const CpcContext& context) : CmConnector(context, RDMA_PS_TCP) {}

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kRdmacm; }

    // Listens on each of the port's addresses. The wildcard address would also take requests on ports that
    // the user has excluded.
    void listen(const Port& port, ModexEntry& modex) override {
        ListenPorts& listening = modex.listen_ports[port.index];
        std::string first_failure;
        for (std::size_t index = 0; index < port.addresses.size(); ++index) {
            try {
                listening.rdmacm_ports.at(index) = listen_on(
                    port, [&](std::uint16_t port_number) { return local_address(port, index, port_number); });
            } catch (const Error& error) {
                if (first_failure.empty()) first_failure = failure_at(port, index, error);
                context_.log.explain("rdmacm does not listen on " + failure_at(port, index, error));
            }
        }
        if (!listening.offers(kind())) throw Error(first_failure);
    }

    [[nodiscard]] std::vector<Path> paths(const Route& route, const ModexEntry& peer) override {
        if (context_.modex.listen_ports[route.local_port].rdmacm_ports.at(route.local_address) == 0)
            return {};
        if (port_number_of(route, peer) == 0 ||
            source_of(route).is_v4() != destination_of(route, peer).is_v4())
            return {};
        return {Path{this, route, 0, !route.is_rail}};
    }

    [[nodiscard]] std::string describe(const Path& path, const ModexEntry& peer) const override {
        return source_of(path.route).to_string() + " to " + destination_of(path.route, peer).to_string() +
               " port " + std::to_string(port_number_of(path.route, peer));
    }

    std::unique_ptr<Attempt> resolve(const Path& path, const ModexEntry& peer) override {
        return begin(path.route, peer, port_number_of(path.route, peer), CmAttempt::Role::kInitiator);
    }
    std::unique_ptr<Attempt> probe_host(const Path& path, const ModexEntry& peer) override {
        const Route& route = path.route;
        const Port& port = context_.local_port_of(route);
        if (port.kind != PortKind::kIwarp) return begin(route, peer, 0, CmAttempt::Role::kProbe);
        const unsigned scope = port.bindings[route.local_address].interface_index;
        return std::make_unique<TcpProbe>(context_, port, local_address(port, route.local_address, 0),
                                          destination_of(route, peer).to_socket_address(0, scope));
    }

  private:
    [[nodiscard]] const IpAddress& source_of(const Route& route) const {
        return context_.modex.ports[route.local_port].addresses[route.local_address];
    }
    static const IpAddress& destination_of(const Route& route, const ModexEntry& peer) {
        return peer.ports[route.remote_port].addresses[route.remote_address];
    }
    static std::uint16_t port_number_of(const Route& route, const ModexEntry& peer) {
        return peer.listen_ports[route.remote_port].rdmacm_ports.at(route.remote_address);
    }

    std::unique_ptr<Attempt> begin(const Route& route, const ModexEntry& peer, std::uint16_t port_number,
                                   CmAttempt::Role role) {
        const Port& port = context_.local_port_of(route);
        auto attempt = std::make_unique<CmAttempt>(kind(), port, context_, create_id(), role);
        const unsigned scope = port.bindings[route.local_address].interface_index;
        attempt->resolve(local_address(port, route.local_address, 0),
                         destination_of(route, peer).to_socket_address(port_number, scope));
        return attempt;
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

std::unique_ptr<Connector> make_rdmacm(const CpcContext& context) {
    return std::make_unique<RdmacmConnector>(context);
}

}  // namespace btl_rdma::cpc
