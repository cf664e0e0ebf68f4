#include "connect/ibcm/ibcm.hpp"

#include "connect/cm/cm_connector.hpp"

namespace btl_rdma::cpc {
namespace {

class IbcmConnector final : public CmConnector {
  public:
    explicit IbcmConnector(const CpcContext& context) : CmConnector(context, RDMA_PS_IB) {}

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kIbcm; }

    void listen(const Port& port, ModexEntry& modex) override {
        modex.listen_ports[port.index].ibcm_port = listen_on(
            port, [&](std::uint16_t port_number) { return ib_address(port.gid, port.pkey, port_number); });
    }

    [[nodiscard]] std::vector<Path> paths(const Route& route, const ModexEntry& peer) override {
        if (!context_.modex.listen_ports[route.local_port].offers(kind()) || port_number_of(route, peer) == 0)
            return {};
        return {Path{this, route, 0, !route.is_rail}};
    }

    [[nodiscard]] std::string describe(const Path& path, const ModexEntry& peer) const override {
        return sa::gid_text(context_.modex.ports[path.route.local_port].gid) + " to " +
               sa::gid_text(peer.ports[path.route.remote_port].gid) + " service " +
               std::to_string(port_number_of(path.route, peer));
    }

    std::unique_ptr<Attempt> resolve(const Path& path, const ModexEntry& peer) override {
        return begin(path.route, peer, port_number_of(path.route, peer), CmAttempt::Role::kInitiator);
    }
    std::unique_ptr<Attempt> probe_host(const Path& path, const ModexEntry& peer) override {
        return begin(path.route, peer, 0, CmAttempt::Role::kProbe);
    }

  private:
    static std::uint16_t port_number_of(const Route& route, const ModexEntry& peer) {
        return peer.listen_ports[route.remote_port].ibcm_port;
    }

    std::unique_ptr<Attempt> begin(const Route& route, const ModexEntry& peer, std::uint16_t port_number,
                                   CmAttempt::Role role) {
        const Port& port = context_.local_port_of(route);
        const Gid destination = context_.destination_of(route, peer);
        auto attempt = std::make_unique<CmAttempt>(kind(), port, context_, create_id(), role);
        attempt->resolve(ib_address(port.gid, port.pkey, 0), ib_address(destination, port.pkey, port_number));
        return attempt;
    }
};

}  // namespace

void try_ibcm(const Port& port) {
    const CmChannel channel = open_cm_channel();
    bind_cm_id(*channel, RDMA_PS_IB, ib_address(port.gid, port.pkey, 0), port);
}

std::unique_ptr<Connector> make_ibcm(const CpcContext& context) {
    return std::make_unique<IbcmConnector>(context);
}

}  // namespace btl_rdma::cpc
