#include "connect/ibcm/ibcm.hpp"

#include <infiniband/ib.h>
#include <infiniband/sa.h>

#include <cstring>

#include "connect/cm/cm_connector.hpp"
#include "connect/sa/path_cache.hpp"

namespace btl_rdma::cpc {
namespace {

// An AF_IB address, whose service ID ends in the port number. For binding, port number 0 asks for any.
sockaddr_storage socket_address(const Gid& gid, std::uint16_t pkey, std::uint16_t port_number) {
    sockaddr_ib address{};
    address.sib_family = AF_IB;
    address.sib_pkey = htobe16(pkey);
    std::memcpy(&address.sib_addr, gid.data(), gid.size());
    address.sib_sid = htobe64(RDMA_IB_PS_IB | port_number);
    address.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port_number != 0 ? RDMA_IB_IP_PORT_MASK : 0));
    sockaddr_storage storage{};
    std::memcpy(&storage, &address, sizeof address);
    return storage;
}

// An attempt that takes its path record from the cache, which spares the subnet administrator a query for
// each connection.
class IbcmAttempt final : public CmAttempt {
  public:
    IbcmAttempt(const Port& local_port, const CpcContext& context, CmId id, Role role, const Gid& destination)
        : CmAttempt(ConnectorKind::kIbcm, local_port, context, std::move(id), role),
          destination_(destination) {}

  private:
    void resolve_route() override {
        sa::PathCache& cache = context_.path_caches.of(port);
        // A host is probed after silence. A stale path record would explain that silence, so the record is
        // fetched again.
        if (is_probe()) cache.forget(destination_);
        lookup_ = std::make_unique<sa::PathLookup>(cache, destination_,
                                                   [this](const auto& record) { on_record(record); });
    }

    void on_record(const std::optional<sa::PathRecord>& record) {
        lookup_.reset();
        try {
            if (!record || !set_path(*record)) CmAttempt::resolve_route();
        } catch (const Error& error) {
            end(error);
        }
    }

    bool set_path(const sa::PathRecord& record) {
        ibv_path_data data{};
        data.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
        data.path = record.raw;
        return rdma_set_option(id(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data) == 0;
    }

    Gid destination_;
    std::unique_ptr<sa::PathLookup> lookup_;
};

class IbcmConnector final : public CmConnector {
  public:
    explicit IbcmConnector(const CpcContext& context) : CmConnector(context, RDMA_PS_IB) {}

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kIbcm; }

    void listen(const Port& port, ModexEntry& modex) override {
        modex.listen_ports[port.index].ibcm_port = listen_on(port, [&](std::uint16_t port_number) {
            return socket_address(port.gid, port.pkey, port_number);
        });
    }

    [[nodiscard]] std::vector<Path> paths(const Route& route, const ModexEntry& peer) override {
        if (!context_.modex.listen_ports[route.local_port].offers(kind()) || port_number_of(route, peer) == 0)
            return {};
        return {Path{this, route, 0, !route.is_rail}};
    }

    [[nodiscard]] std::string describe(const Path& path, const ModexEntry& peer) const override {
        return sa::gid_text(context_.fabric.ports[path.route.local_port].gid) + " to " +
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
        const Port& port = context_.fabric.ports[route.local_port];
        const Gid& destination = peer.ports[route.remote_port].gid;
        auto attempt = std::make_unique<IbcmAttempt>(port, context_, create_id(), role, destination);
        attempt->resolve(socket_address(port.gid, port.pkey, 0),
                         socket_address(destination, port.pkey, port_number));
        return attempt;
    }
};

}  // namespace

void try_ibcm(const Port& port) {
    const CmChannel channel = open_cm_channel();
    bind_cm_id(*channel, RDMA_PS_IB, socket_address(port.gid, port.pkey, 0), port);
}

std::unique_ptr<Connector> make_ibcm(const CpcContext& context) {
    return std::make_unique<IbcmConnector>(context);
}

}  // namespace btl_rdma::cpc
