#include "connect/ibcm/ibcm.hpp"

#include <infiniband/ib.h>
#include <infiniband/sa.h>

#include <cstring>

#include "connect/rdmacm/cm_connector.hpp"
#include "connect/sa/path_cache.hpp"

namespace btl_rdma::cpc {
namespace {

// In an address that is bound, service 0 asks for any.
sockaddr_storage socket_address(const Gid& gid, std::uint16_t pkey, std::uint16_t service) {
    sockaddr_ib address{};
    address.sib_family = AF_IB;
    address.sib_pkey = htobe16(pkey);
    std::memcpy(&address.sib_addr, gid.data(), gid.size());
    address.sib_sid = htobe64(RDMA_IB_PS_IB | service);
    address.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (service != 0 ? RDMA_IB_IP_PORT_MASK : 0));
    sockaddr_storage storage{};
    std::memcpy(&storage, &address, sizeof address);
    return storage;
}

// Takes its path from the cache, which spares the subnet administrator a query for each connection.
class IbCall final : public CmCall {
  public:
    IbCall(const Port& local_port, const Surroundings& surroundings, CmId id, Role role,
           const Gid& destination)
        : CmCall(ConnectorKind::kIbcm, local_port, surroundings, std::move(id), role),
          destination_(destination) {}

  private:
    void resolve_route() override {
        sa::PathCache& cache = surroundings_.paths.of(port);
        // A probe follows silence, which a stale path would explain.
        if (is_probe()) cache.forget(destination_);
        lookup_ = std::make_unique<sa::PathLookup>(cache, destination_,
                                                   [this](const auto& path) { on_path(path); });
    }

    void on_path(const std::optional<sa::PathRecord>& path) {
        lookup_.reset();
        try {
            if (!path || !set_path(*path)) CmCall::resolve_route();
        } catch (const Error& error) {
            end(error);
        }
    }

    bool set_path(const sa::PathRecord& path) {
        ibv_path_data data{};
        data.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
        static_assert(sizeof data.path == sizeof path.bytes);
        std::memcpy(&data.path, path.bytes.data(), sizeof data.path);
        return rdma_set_option(id(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data) == 0;
    }

    Gid destination_;
    std::unique_ptr<sa::PathLookup> lookup_;
};

class IbcmConnector final : public CmConnector {
  public:
    explicit IbcmConnector(const Surroundings& surroundings) : CmConnector(surroundings, RDMA_PS_IB) {}

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kIbcm; }

    void listen(const Port& port, ModexEntry& modex) override {
        modex.listen_ports[port.index].ibcm_service = listen_on(
            port, [&](std::uint16_t service) { return socket_address(port.gid, port.pkey, service); });
    }

    [[nodiscard]] std::vector<Path> ways(const Route& route, const ModexEntry& peer) override {
        if (!surroundings_.modex.listen_ports[route.local_port].offers(kind()) ||
            service_of(route, peer) == 0)
            return {};
        return {Path{this, route, 0, !route.is_rail}};
    }

    [[nodiscard]] std::string describe(const Path& way, const ModexEntry& peer) const override {
        return sa::gid_text(surroundings_.fabric.ports[way.route.local_port].gid) + " to " +
               sa::gid_text(peer.ports[way.route.remote_port].gid) + " service " +
               std::to_string(service_of(way.route, peer));
    }

    std::unique_ptr<Call> dial(const Path& way, const ModexEntry& peer) override {
        return call(way.route, peer, service_of(way.route, peer), CmCall::Role::kCaller);
    }
    std::unique_ptr<Call> probe(const Path& way, const ModexEntry& peer) override {
        return call(way.route, peer, 0, CmCall::Role::kProbe);
    }

  private:
    static std::uint16_t service_of(const Route& route, const ModexEntry& peer) {
        return peer.listen_ports[route.remote_port].ibcm_service;
    }

    std::unique_ptr<Call> call(const Route& route, const ModexEntry& peer, std::uint16_t service,
                               CmCall::Role role) {
        const Port& port = surroundings_.fabric.ports[route.local_port];
        const Gid& destination = peer.ports[route.remote_port].gid;
        auto call = std::make_unique<IbCall>(port, surroundings_, create_id(), role, destination);
        call->resolve(socket_address(port.gid, port.pkey, 0),
                      socket_address(destination, port.pkey, service));
        return call;
    }
};

}  // namespace

void try_ibcm(const Port& port) {
    const CmChannel channel = open_cm_channel();
    bind_cm_id(*channel, RDMA_PS_IB, socket_address(port.gid, port.pkey, 0), port);
}

std::unique_ptr<Connector> make_ibcm(const Surroundings& surroundings) {
    return std::make_unique<IbcmConnector>(surroundings);
}

}  // namespace btl_rdma::cpc
