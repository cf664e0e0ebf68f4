#include "connect/connections.hpp"

#include <sys/random.h>

#include <algorithm>

#include "btl_rdma_config.h"
#include "connect/dispatch.hpp"
#include "connect/ibcm/ibcm.hpp"
#include "connect/oob/oob.hpp"
#include "connect/oob/side_addresses.hpp"
#include "connect/port_range.hpp"
#include "connect/rdmacm/rdmacm.hpp"
#include "connect/sa/path_cache.hpp"
#include "connect/state_machine.hpp"

namespace btl_rdma {
namespace {

using cpc::Connector;

constexpr const char* kNotBuilt = "the plugin was built without the part of librdmacm that it needs";

std::uint64_t random_token() {
    std::uint64_t token = 0;
    if (getrandom(&token, sizeof token, 0) != sizeof token) throw Error("cannot draw a random token", errno);
    return token;
}

constexpr bool is_built(ConnectorKind kind) {
    if (kind == ConnectorKind::kIbcm) return BTL_RDMA_HAVE_AF_IB != 0;
    return kind == ConnectorKind::kOob || BTL_RDMA_HAVE_RDMACM != 0;
}

// Throws Error if the connector, which suits the port, cannot work on this host.
void try_connector(ConnectorKind kind, [[maybe_unused]] const Port& port, const ConnectSettings& settings) {
    if (kind == ConnectorKind::kOob) return cpc::try_oob(settings);
    if constexpr (BTL_RDMA_HAVE_AF_IB) {
        if (kind == ConnectorKind::kIbcm) return cpc::try_ibcm(port);
    }
    if constexpr (BTL_RDMA_HAVE_RDMACM) {
        if (kind == ConnectorKind::kRdmacm) return cpc::try_rdmacm(port);
    }
    throw Error(kNotBuilt);
}

std::unique_ptr<Connector> make_connector(ConnectorKind kind, const cpc::CpcContext& context) {
    if (kind == ConnectorKind::kOob) return cpc::make_oob(context);
    if constexpr (BTL_RDMA_HAVE_AF_IB) {
        if (kind == ConnectorKind::kIbcm) return cpc::make_ibcm(context);
    }
    if constexpr (BTL_RDMA_HAVE_RDMACM) {
        if (kind == ConnectorKind::kRdmacm) return cpc::make_rdmacm(context);
    }
    throw Error(kNotBuilt);
}

std::string cannot_work(ConnectorKind kind, const Error& error) {
    return std::string(to_string(kind)) + " cannot listen (" + error.what() + ")";
}

void append(std::string& reasons, const std::string& reason) {
    reasons += (reasons.empty() ? "" : "; ") + reason;
}

}  // namespace

void validate(const ConnectSettings& settings) {
    static_cast<void>(cpc::Dispatch(settings));
    static_cast<void>(cpc::PortRange(settings.port_range));
    cpc::validate_side_interfaces(settings.oob_if_include);
}

std::vector<ConnectorVerdict> judge_connectors(const ConnectSettings& settings, const Port& port,
                                               bool tries_all) {
    const cpc::Dispatch dispatch(settings);
    std::vector<ConnectorVerdict> verdicts;
    bool is_served = false;
    for (const ConnectorKind kind : kConnectorKinds) {
        using Cause = ConnectorObjection::Cause;
        std::optional<ConnectorObjection> objection;
        if (const auto reason = dispatch.objection(kind, port)) objection = {Cause::kUnsuitable, *reason};
        try {
            if (!objection && (tries_all || !is_served)) try_connector(kind, port, settings);
        } catch (const ParameterError&) {
            throw;
        } catch (const Error& error) {
            objection = {is_built(kind) ? Cause::kCannotListen : Cause::kNotBuilt, cannot_work(kind, error)};
        }
        is_served = is_served || !objection;
        verdicts.push_back({kind, objection});
    }
    return verdicts;
}

std::optional<std::string> objection_of(const std::vector<ConnectorVerdict>& verdicts) {
    std::string reasons;
    for (const ConnectorVerdict& verdict : verdicts) {
        if (!verdict.objection) return std::nullopt;
        append(reasons, verdict.objection->reason);
    }
    return "no connector can serve it: " + reasons;
}

std::optional<std::string> connector_objection(const ConnectSettings& settings, const Port& port, Log& log) {
    const std::vector<ConnectorVerdict> verdicts = judge_connectors(settings, port, false);
    for (const ConnectorVerdict& verdict : verdicts) {
        if (verdict.objection) log.explain(verdict.objection->reason + "; skipped on " + port.name());
    }
    return objection_of(verdicts);
}

struct Connections::State {
    State(const Fabric& fabric, ConnectSettings given, PeerName name, const std::string& host,
          EventLoop& loop, ConnectionOwner& owner, Log& log)
        : settings(std::move(given)),
          self(name),
          token(random_token()),
          path_caches(loop, log),
          machine(std::make_unique<cpc::StateMachine>(self, token, settings.timeout, loop, owner, log)),
          context{fabric, settings, modex, loop, *machine, path_caches, log} {
        modex.host = host;
        modex.token = token;
        modex.ports.assign(fabric.ports.begin(), fabric.ports.end());
        modex.listen_ports.resize(modex.ports.size());
    }

    ~State() {
        // The listeners close first, so that no peer is left waiting for an answer while this process waits
        // for one from that peer.
        for (const auto& connector : connectors) {
            if (connector) connector->stop_listening();
        }
        machine.reset();
    }

    // Starts each connector that suits the port. Returns the reasons of those that could not listen.
    std::string listen(const Port& port, const cpc::Dispatch& dispatch) {
        std::string reasons;
        for (const ConnectorKind kind : kConnectorKinds) {
            if (dispatch.objection(kind, port)) continue;
            std::unique_ptr<Connector>& connector = connectors.at(static_cast<std::size_t>(kind));
            try {
                if (!connector) connector = make_connector(kind, context);
                connector->listen(port, modex);
            } catch (const ParameterError&) {
                throw;
            } catch (const Error& error) {
                context.log.explain(cannot_work(kind, error) + "; skipped on " + port.name());
                append(reasons, port.name() + ": " + cannot_work(kind, error));
            }
        }
        return reasons;
    }

    [[nodiscard]] std::vector<cpc::Path> paths(std::span<const Route> routes, const ModexEntry& peer) const {
        std::vector<cpc::Path> all;
        for (const Route& route : routes) {
            for (const auto& connector : connectors) {
                if (!connector) continue;
                for (const cpc::Path& path : connector->paths(route, peer)) all.push_back(path);
            }
        }
        std::stable_partition(all.begin(), all.end(), [](const cpc::Path& path) { return !path.is_guess; });
        return all;
    }

    const ConnectSettings settings;
    const PeerName self;
    const std::uint64_t token;
    ModexEntry modex;
    sa::PathCaches path_caches;
    std::unique_ptr<cpc::StateMachine> machine;
    const cpc::CpcContext context;
    std::array<std::unique_ptr<Connector>, kConnectorKinds.size()> connectors;
};

Connections::Connections(const Fabric& fabric, const ConnectSettings& settings, PeerName self,
                         const std::string& host, EventLoop& loop, ConnectionOwner& owner, Log& log)
    : state_(std::make_unique<State>(fabric, settings, self, host, loop, owner, log)) {
    validate(settings);
    const cpc::Dispatch dispatch(settings);
    std::string reasons;
    for (const Port& port : fabric.ports) {
        if (const std::string reason = state_->listen(port, dispatch); !reason.empty())
            append(reasons, reason);
    }
    if (std::ranges::all_of(modex().listen_ports,
                            [](const ListenPorts& listening) { return listening == ListenPorts{}; })) {
        throw Error("no port can take connections: " +
                    (reasons.empty() ? "no connector suits any" : reasons));
    }
}

Connections::~Connections() = default;

const ModexEntry& Connections::modex() const { return state_->modex; }

std::vector<Route> Connections::routes(PeerName peer, const ModexEntry& modex, bool same_host) const {
    PairingOptions options;
    options.same_host = same_host;
    options.ethernet_loopback = state_->settings.loopback;
    // The sum is the same at both ends, and differs between the ranks of a node that connect to one peer.
    options.spread = (state_->self.rank + peer.rank) & ~PeerName::kLoopbackBit;
    std::vector<Route> routes = pair_ports(state_->context.fabric.ports, modex.ports, options);
    std::erase_if(routes, [&](const Route& route) { return state_->paths({&route, 1}, modex).empty(); });
    // If no connector serves any of the rails, the best remaining route becomes one.
    if (!routes.empty()) routes.front().is_rail = true;
    return routes;
}

std::uint16_t Connections::slot_of(PeerName peer, const Route& route) const {
    const bool is_first = cpc::name_towards(state_->self, peer) < peer;
    const std::size_t first = is_first ? route.local_port : route.remote_port;
    const std::size_t second = is_first ? route.remote_port : route.local_port;
    return 1 + first * kMaxPorts + second;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): callers hand over a list that they have just made
void Connections::connect(const ConnectionKey& key, std::shared_ptr<const ModexEntry> modex,
                          std::vector<Route> routes) {
    const std::vector<cpc::Path> paths = state_->paths(routes, *modex);
    if (paths.empty()) throw Error("no connector serves any of the given routes to " + modex->host);
    state_->machine->connect(key, cpc::PathList(state_->context.fabric, std::move(modex), paths));
}

void Connections::drop(const ConnectionKey& key, std::uint64_t connection_id) {
    state_->machine->drop(key, connection_id);
}

void Connections::abandon(const ConnectionKey& key) { state_->machine->abandon(key); }

}  // namespace btl_rdma
