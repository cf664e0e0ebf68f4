// The interface of connect/: the connectors, the choice among them and the state machine, put together.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/log.hpp"
#include "btl_rdma/fabric/pairing.hpp"
#include "connect/connection.hpp"
#include "connect/modex_entry.hpp"
#include "connect/settings.hpp"

namespace btl_rdma {

// Why a connector does not serve a port.
struct ConnectorObjection {
    enum class Cause {
        kUnsuitable,    // the parameters, or the port's kind or lack of an address, rule the connector out
        kNotBuilt,      // the plugin was built without the library that the connector needs
        kCannotListen,  // the connector suits the port, but failed when it was tried on this host
    };
    Cause cause;
    std::string reason;  // for the user to read; code decides by `cause`
};

struct ConnectorVerdict {
    ConnectorKind kind;
    std::optional<ConnectorObjection> objection;  // nothing if the connector serves the port
};

// A verdict for each connector. Unless `tries_all`, those after the first that works are judged by the
// settings alone. Throws ParameterError.
std::vector<ConnectorVerdict> judge_connectors(const ConnectSettings& settings, const Port& port,
                                               bool tries_all);
// The connectors' reasons as one sentence if all of them object, and otherwise nothing.
std::optional<std::string> objection_of(const std::vector<ConnectorVerdict>& verdicts);
// For DiscoverySettings::objection: each connector's reason if none can serve the port. Explains every
// connector that is skipped. Throws ParameterError.
std::optional<std::string> connector_objection(const ConnectSettings& settings, const Port& port, Log& log);
// Checks the settings, and throws ParameterError for a wrong one. Touches no device.
void validate(const ConnectSettings& settings);

// All connections of one process. Make it before the event loop runs, and destroy it after the loop has
// stopped but while the loop still exists. In between, only the loop's thread may use it, except where noted,
// and never from inside a call that it makes to a Connection or to `ConnectionOwner::open`.
class Connections {
  public:
    // Starts the listeners. Throws Error if no port gets one.
    Connections(const Fabric& fabric, const ConnectSettings& settings, PeerName self, const std::string& host,
                EventLoop& loop, ConnectionOwner& owner, Log& log);
    // Disconnects and destroys every connection, and calls nothing else of the owner.
    ~Connections();

    // This process's modex entry, with `transport` left empty. Any thread may call this.
    [[nodiscard]] const ModexEntry& modex() const;
    // The routes to a peer that a connector of both ends can serve, as `pair_ports` orders them. Any thread
    // may call this.
    [[nodiscard]] std::vector<Route> routes(PeerName peer, const ModexEntry& modex, bool same_host) const;
    // The slot that stands for a route's pair of ports.
    [[nodiscard]] std::uint16_t slot_of(PeerName peer, const Route& route) const;

    // Tries the routes in turn, those that have failed last, with back-off, until the key has a started
    // connection, whichever end began it, or until the time-out. The time-out does not run while the peer's
    // host answers but the peer does not. Does nothing if the key has a started connection or is already
    // being connected.
    void connect(const ConnectionKey& key, std::shared_ptr<const ModexEntry> modex,
                 const std::vector<Route>& routes, Purpose purpose = Purpose::kFirst);
    // Tries a route that nothing waits for, unless it is being tried or has failed too lately. False if its
    // local port is down, so that asking again is pointless until that changes.
    bool probe(const ConnectionKey& key, std::shared_ptr<const ModexEntry> modex, const Route& route);
    // Something has completed on that connection, which has not been started yet.
    void note_traffic(const ConnectionKey& key, std::uint64_t connection_id);
    // Disconnects and destroys that connection if it is still the key's. `lost` is not called. If it
    // `has_failed` before it was proven, that counts against its route.
    void drop(const ConnectionKey& key, std::uint64_t connection_id, bool has_failed = false);
    // Stops trying to connect.
    void abandon(const ConnectionKey& key);

    // The rest may also be called from inside the owner's calls.

    // What the route should carry, in Mbit/s, by the latest that is known of it.
    std::uint32_t speed_of(const ModexEntry& peer, const Route& route);
    // What a connection has shown of its route.
    void note_working(const ModexEntry& peer, const ConnectionEnds& ends, const ConnectionTerms& terms);
    void note_broken(const ModexEntry& peer, const ConnectionEnds& ends);
    // Reads a port again after an event, as CurrentPorts::refresh does.
    bool refresh_port(std::uint8_t index, bool forgets_paths);

  private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace btl_rdma
