// What `Connections` needs from the code that uses its connections. All calls are on the service thread.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/fabric/port.hpp"
#include "connect/peer_name.hpp"

namespace btl_rdma {

// A pair of processes has at most one connection in each slot.
struct ConnectionKey {
    PeerName peer;
    // Slot 0 may take any route. Any other slot stands for one pair of ports, and has the same number at both
    // ends.
    std::uint16_t slot = 0;

    auto operator<=>(const ConnectionKey&) const = default;
};

// The slots above this one are for the further members of bonded ports.
constexpr std::uint16_t kSlotsOfFirstMembers = kMaxPorts * kMaxPorts;

// The bytes that the owner of a connection sends along with the request and with the reply.
using PrivateData = std::array<std::uint8_t, 24>;

// Where a new connection runs, and who began it.
struct ConnectionEnds {
    const Port* local_port = nullptr;
    std::uint8_t remote_port = 0;  // index in the peer's modex entry
    std::uint8_t remote_device = 0;
    bool initiator = false;
    const char* connector = "";
    std::uint64_t id = 0;  // never repeats in this process
    // The same at both ends, and above that of every earlier connection of the key that was started.
    std::uint32_t epoch = 0;
};

// What the two ends of a handshake have agreed on.
struct ConnectionTerms {
    std::uint8_t read_depth = 0;            // how many reads each may have outstanding
    std::uint32_t megabits_per_second = 1;  // of the slower port, within 5%
};

// Why a connection is wanted.
enum class Purpose : std::uint8_t {
    kFirst,   // the processes have never been connected
    kRepair,  // they have
    kProbe,   // as kRepair, but nothing waits for it, so it is given up as soon as its route fails
};

// One end of one attempt to connect.
class Connection {
  public:
    virtual ~Connection() = default;
    // The queue pair is in RESET at first. The connector moves it to RTS; the owner may move it to ERROR at
    // any time.
    virtual ibv_qp* queue_pair() = 0;
    // The private data to send. This is called once the queue pair can take receives, before the request or
    // reply leaves. May throw Error.
    virtual PrivateData local_private_data() = 0;
    // Takes the other end's private data, after `local_private_data` and before the queue pair can receive.
    // Returning false refuses the connection.
    virtual bool accept_private_data(const PrivateData& private_data) = 0;
    // At the initiator, once both queue pairs are ready: posts a request that the peer's adapter must answer.
    // `is_proven` then tells whether it has. An owner that tests its connections itself returns false.
    virtual bool begin_proof() { return false; }
    virtual bool is_proven() { return false; }
    // The connection has been made.
    virtual void start(const ConnectionTerms& terms) = 0;
};

struct ConnectFailure {
    enum class Cause {
        kPeerGone,  // its host answered that nobody listens, or the process is shutting down
        kTimedOut,
        kRouteFailed,  // only for Purpose::kProbe
        kRefused,      // wrong token or version
    };
    Cause cause = Cause::kTimedOut;
    // Devices, addresses, connector, last error, likely cause and remedy for the routes that were tried.
    std::string details;
    bool has_failed_route = false;  // packets did not get through on one of them
    // The failure may be due to any outage since then, because the host remembers answers for a moment.
    Clock::time_point as_of = {};
};

class ConnectionOwner {
  public:
    virtual ~ConnectionOwner() = default;
    // Makes a connection for the key; the key's earlier one is always closed or set aside first. Throws Error
    // if the device has no queue pair to give, and the initiator then tries again later.
    virtual std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) = 0;
    // The connection will never start, but its driver still holds its queue pair. `close` follows later.
    virtual void set_aside(Connection& /*connection*/) {}
    // Takes back what `open` gave, whether or not it was started. The connector has let go of the queue pair.
    virtual void close(std::unique_ptr<Connection> connection) { connection.reset(); }
    // The key has lost its connection, other than by `drop`, and no new one is being made: the peer
    // disconnected, or a handshake that it began came to nothing. The Connection has been destroyed.
    virtual void lost(const ConnectionKey& key, const std::string& reason) = 0;
    // A `connect` has been given up.
    virtual void failed(const ConnectionKey& key, const ConnectFailure& failure) = 0;
};

}  // namespace btl_rdma
