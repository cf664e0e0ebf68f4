#include "connect/connector.hpp"

#include <cerrno>

namespace btl_rdma::cpc {

AttemptError cause_of(int error_number) {
    switch (error_number) {
        case ECONNREFUSED:
            return AttemptError::kNobodyListens;
        case ECONNRESET:
        case EPIPE:
            return AttemptError::kDisconnected;
        case ETIMEDOUT:
        case EHOSTUNREACH:
        case EHOSTDOWN:
        case ENETUNREACH:
        case ENETDOWN:
            return AttemptError::kNoAnswer;
        default:
            return AttemptError::kLocalFault;
    }
}

AttemptError cause_of(const std::exception& error) {
    const auto* failed = dynamic_cast<const AttemptFailed*>(&error);
    return failed != nullptr ? failed->cause() : AttemptError::kLocalFault;
}

const Port& CpcContext::local_port_of(const Route& route) const {
    const Port& port = ports.at(route.local_port);
    if (port.is_up) return port;
    throw AttemptFailed(AttemptError::kLocalPortDown,
                        port.device->is_retired ? "the local device has failed" : "the local port is down");
}

Gid CpcContext::destination_of(const Route& route, const ModexEntry& peer) const {
    const Gid& published = peer.ports[route.remote_port].gid;
    const bool is_neighbour = route.is_late || in_same_subnet(modex.ports[route.local_port].gid, published);
    return is_neighbour ? with_prefix_of(ports.at(route.local_port).gid, published) : published;
}

}  // namespace btl_rdma::cpc
