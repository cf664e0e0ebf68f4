#include "connect/connections.hpp"

#include <algorithm>

#include "btl_rdma/base/random.hpp"
#include "btl_rdma_config.h"
#include "connect/dispatch.hpp"
#include "connect/ibcm/ibcm.hpp"
#include "connect/oob/oob.hpp"
#include "connect/oob/side_addresses.hpp"
#include "connect/path_order.hpp"
#include "connect/port_range.hpp"
#include "connect/rdmacm/rdmacm.hpp"
#include "connect/sa/path_cache.hpp"
#include "connect/state_machine.hpp"

namespace btl_rdma {
namespace {

using cpc::Connector;

constexpr const char* kNotBuilt = "the plugin was built without the part of librdmacm that it needs";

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
    State(const Fabric& at_start, ConnectSettings given, PeerName name, const std::string& host,
          EventLoop& loop, ConnectionOwner& owner, Log& log)
        : fabric(at_start),
          settings(std::move(given)),
          self(name),
          modex{.host = host,
                .token = draw_secret<std::uint64_t>(),
                .answer_token = draw_secret<std::uint64_t>(),
                .ports = {},
                .transport = {},
                .listen_ports = {},
                .side_channels = {}},
          ports(fabric),
          path_caches(loop, log, settings.shared_directory),
          route_memory(loop),
          machine(std::make_unique<cpc::StateMachine>(self, modex, settings.timeout, loop, route_memory,
                                                      owner, log)),
          context{ports, settings, modex, loop, *machine, path_caches, log} {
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

    Connector& connector(ConnectorKind kind) {
        std::unique_ptr<Connector>& made = connectors.at(static_cast<std::size_t>(kind));
        if (!made) made = make_connector(kind, context);
        return *made;
    }

    // Starts each connector that suits the port. Returns the reasons of those that could not listen.
    std::string listen(const Port& port, const cpc::Dispatch& dispatch) {
        std::string reasons;
        ListenPorts& listening = modex.listen_ports[port.index];
        for (const ConnectorKind kind : kConnectorKinds) {
            if (dispatch.objection(kind, port)) continue;
            try {
                connector(kind).listen(port, modex);
            } catch (const ParameterError&) {
                throw;
            } catch (const Error& error) {
                context.log.explain(cannot_work(kind, error) + "; skipped on " + port.name());
                append(reasons, port.name() + ": " + cannot_work(kind, error));
            }
        }
        if (listening == ListenPorts{} || !dispatch.lets_oob_repair(port)) return reasons;
        try {
            connector(ConnectorKind::kOob).listen(port, modex);
            listening.oob_repairs = std::exchange(listening.oob, false);
        } catch (const Error& error) {
            context.log.explain(cannot_work(ConnectorKind::kOob, error) + "; it repairs nothing on " +
                                port.name());
        }
        return reasons;
    }

    [[nodiscard]] std::vector<cpc::Path> paths(std::span<const Route> routes, const ModexEntry& peer,
                                               Purpose purpose) const {
        std::vector<cpc::Path> all;
        for (const Route& route : routes) {
            const auto first = std::ssize(all);
            for (const auto& connector : connectors) {
                if (!connector) continue;
                for (const cpc::Path& path : connector->paths(route, peer)) {
                    if (!path.only_repairs || purpose != Purpose::kFirst) all.push_back(path);
                }
            }
            std::stable_partition(all.begin() + first, all.end(),
                                  [](const cpc::Path& path) { return !path.only_repairs; });
        }
        return all;
    }

    const Fabric& fabric;
    const ConnectSettings settings;
    const PeerName self;
    ModexEntry modex;
    CurrentPorts ports;
    sa::PathCaches path_caches;
    cpc::RouteMemory route_memory;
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
        if (port.device->is_retired) continue;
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
    std::vector<Route> routes = pair_ports(state_->fabric.ports, modex.ports, options);
    std::erase_if(routes, [&](const Route& route) {
        return state_->paths({&route, 1}, modex, Purpose::kFirst).empty();
    });
    // If no connector serves any of the rails, the best remaining route becomes one.
    if (!routes.empty()) routes.front().is_rail = true;
    return routes;
}

std::uint16_t Connections::slot_of(PeerName peer, const Route& route) const {
    const bool is_first = cpc::name_towards(state_->self, peer) < peer;
    const std::size_t first = is_first ? route.local_port : route.remote_port;
    const std::size_t second = is_first ? route.remote_port : route.local_port;
    return 1 + route.bond_member * kSlotsOfFirstMembers + first * kMaxPorts + second;
}

void Connections::connect(const ConnectionKey& key, std::shared_ptr<const ModexEntry> modex,
                          const std::vector<Route>& routes, Purpose purpose) {
    std::vector<cpc::Path> paths = state_->paths(routes, *modex, purpose);
    if (paths.empty()) throw Error("no connector serves any of the given routes to " + modex->host);
    paths = cpc::likeliest_first(paths, *modex, state_->ports, state_->route_memory);
    state_->machine->connect(key, cpc::PathList(state_->fabric, std::move(modex), paths), purpose);
}

bool Connections::probe(const ConnectionKey& key, std::shared_ptr<const ModexEntry> modex,
                        const Route& route) {
    if (!state_->ports.at(route.local_port).is_up) return false;
    if (!state_->machine->is_connecting(key) && state_->route_memory.take_turn_to_probe(*modex, route))
        connect(key, std::move(modex), {route}, Purpose::kProbe);
    return true;
}

std::uint32_t Connections::speed_of(const ModexEntry& peer, const Route& route) {
    return cpc::speed_of(peer, route, state_->ports, state_->route_memory);
}

void Connections::note_traffic(const ConnectionKey& key, std::uint64_t connection_id) {
    state_->machine->note_traffic(key, connection_id);
}

void Connections::note_working(const ModexEntry& peer, const ConnectionEnds& ends,
                               const ConnectionTerms& terms) {
    // The state machine has seen to the initiator, and knows the address too.
    if (!ends.initiator && ends.remote_port < peer.ports.size())
        state_->route_memory.note_success({peer, ends.local_port->index, ends.remote_port},
                                          terms.megabits_per_second);
}

void Connections::note_broken(const ModexEntry& peer, const ConnectionEnds& ends) {
    if (ends.remote_port < peer.ports.size())
        state_->route_memory.note_failure({peer, ends.local_port->index, ends.remote_port});
}

bool Connections::refresh_port(std::uint8_t index, bool forgets_paths) {
    const bool has_moved = state_->ports.refresh(index);
    if (has_moved || forgets_paths) state_->path_caches.forget_all(index);
    return has_moved;
}

void Connections::drop(const ConnectionKey& key, std::uint64_t connection_id, bool has_failed) {
    state_->machine->drop(key, connection_id, has_failed);
}

void Connections::abandon(const ConnectionKey& key) { state_->machine->abandon(key); }

}  // namespace btl_rdma
