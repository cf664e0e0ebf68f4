// Binding, listening, and resolving addresses and routes.
#include <infiniband/ib.h>

#include <algorithm>

#include "test/sim/cm/identifier.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint16_t kDefaultPkey = 0xffff;
constexpr uint8_t kRoutedHops = 64;

CmAddress parse(const sockaddr& raw) {
    CmAddress address{raw.sa_family, {}, 0, kDefaultPkey};
    if (raw.sa_family == AF_INET) {
        const auto& ip = reinterpret_cast<const sockaddr_in&>(raw);
        address.gid = gid_of_ip(be32toh(ip.sin_addr.s_addr));
        address.port = be16toh(ip.sin_port);
    } else if (raw.sa_family == AF_INET6) {
        const auto& ip = reinterpret_cast<const sockaddr_in6&>(raw);
        memcpy(&address.gid, &ip.sin6_addr, sizeof address.gid);
        address.port = be16toh(ip.sin6_port);
    } else if (raw.sa_family == AF_IB) {
        const auto& ib = reinterpret_cast<const sockaddr_ib&>(raw);
        memcpy(&address.gid, &ib.sib_addr, sizeof address.gid);
        address.port = be64toh(ib.sib_sid & ib.sib_sid_mask);
        address.pkey = be16toh(ib.sib_pkey);
    }
    return address;
}

void render(const CmId& id, const CmAddress& address, sockaddr_storage& out) {
    out = {};
    out.ss_family = address.family;
    if (address.family == AF_INET) {
        auto& ip = reinterpret_cast<sockaddr_in&>(out);
        memcpy(&ip.sin_addr, &address.gid.raw[12], sizeof ip.sin_addr);
        ip.sin_port = htobe16(address.port);
    } else if (address.family == AF_INET6) {
        auto& ip = reinterpret_cast<sockaddr_in6&>(out);
        memcpy(&ip.sin6_addr, &address.gid, sizeof address.gid);
        ip.sin6_port = htobe16(address.port);
        if (id.port && IN6_IS_ADDR_LINKLOCAL(&ip.sin6_addr)) ip.sin6_scope_id = id.port->interface_index;
    } else if (address.family == AF_IB) {
        auto& ib = reinterpret_cast<sockaddr_ib&>(out);
        memcpy(&ib.sib_addr, &address.gid, sizeof address.gid);
        ib.sib_pkey = htobe16(address.pkey);
        ib.sib_sid = htobe64(uint64_t{id.space} << 16 | address.port);
        ib.sib_sid_mask = UINT64_MAX;
    }
}

Port* owner_of(const CmAddress& address, std::span<Port> ports) {
    const auto found = std::ranges::find_if(ports, [&](const Port& port) {
        const Link link = port.device->link;
        if (address.family == AF_IB) return link == Link::kInfiniband && find_gid(port, address.gid) >= 0;
        if (link == Link::kRoce) return find_gid(port, address.gid) >= 0;
        return port.ip != 0 && same_gid(address.gid, gid_of_ip(port.ip));
    });
    return found == ports.end() ? nullptr : &*found;
}

// The error number for binding to a port that is taken, or 0.
int conflict_at(const CmId& id, uint16_t port) {
    for (const CmId* other = ids_bound_near(port).front(); other; other = other->next) {
        if (other->host != id.host || other->space != id.space || other->source.port != port) continue;
        if (id.reuses_address && other->reuses_address && other->state != CmState::kListening) continue;
        if (is_wildcard(id.source) || is_wildcard(other->source)) return EADDRNOTAVAIL;
        if (same_gid(id.source.gid, other->source.gid)) return EADDRINUSE;
    }
    return 0;
}

int bind_to(CmId& id, const CmAddress& address) {
    if (id.state != CmState::kIdle) return broken(Rule::kCmState, "an identifier is bound twice");
    if (address.family != AF_INET && address.family != AF_INET6 && address.family != AF_IB)
        return EAFNOSUPPORT;
    Port* port = owner_of(address, ports_of(id.host));
    if (!port && !is_wildcard(address) && !same_gid(address.gid, gid_of_ip(INADDR_LOOPBACK))) {
        const bool has_no_device = same_gid(address.gid, gid_of_ip(ip_address(0, id.host)));
        return address.family == AF_IB || has_no_device ? ENODEV : EADDRNOTAVAIL;
    }
    if (port && port->device->removed) return ENODEV;
    id.source = address;
    if (const int error = address.port ? conflict_at(id, address.port) : 0) return error;
    constexpr uint32_t kFirstPort = 32768;
    for (uint32_t tries = 0; id.source.port == 0; ++tries) {
        if (tries == kFirstPort) return EADDRNOTAVAIL;
        const uint16_t candidate = kFirstPort + fabric().last_cm_port++ % kFirstPort;
        if (conflict_at(id, candidate) == 0) id.source.port = candidate;
    }
    id.port = port;
    id.state = CmState::kBound;
    id.holds_port = true;
    ids_bound_near(id.source.port).push(&id);
    return 0;
}

int bind_to(CmId& id, const sockaddr& raw) {
    if (raw.sa_family == AF_IB) {
        // The service ID's upper bits choose the port space; those that the mask leaves out are free.
        const auto& ib = reinterpret_cast<const sockaddr_ib&>(raw);
        const uint64_t mask = be64toh(ib.sib_sid_mask) & RDMA_IB_IP_PS_MASK;
        const auto names = [&](uint64_t space) {
            return (be64toh(ib.sib_sid) & mask) == (space << 16 & mask);
        };
        if (!names(id.space) && !names(RDMA_PS_TCP)) return EPROTONOSUPPORT;
        if (!names(id.space)) id.space = RDMA_PS_TCP;
    }
    return bind_to(id, parse(raw));
}

void choose_source(CmId& id, const Port& far) {
    for (Port& port : ports_of(id.host)) {
        if (port.network != far.network || port.device->removed) continue;
        if (options().host_routes && is_ethernet(port) && &port != &far) continue;
        id.port = &port;
        id.source.gid = id.target.family == AF_INET ? gid_of_ip(port.ip) : port.gids[0].value;
        return;
    }
}

bool resolution_is_blocked() {
    if (!fabric().first_resolution) fabric().first_resolution = now();
    return now() - fabric().first_resolution < milliseconds(options().block_resolve_ms);
}

int resolve_address(CmId& id, const sockaddr* source, const sockaddr& target) {
    if (has_lost_device(id)) return ENODEV;
    if (id.state == CmState::kIdle) {
        const bool given = source && source->sa_family != AF_UNSPEC;
        const CmAddress anywhere{target.sa_family, {}, 0, parse(target).pkey};
        if (const int error = given ? bind_to(id, *source) : bind_to(id, anywhere)) return error;
    }
    if (id.state != CmState::kBound)
        return broken(Rule::kCmState, "an identifier's address is resolved twice");
    if (id.source.family != target.sa_family) return EINVAL;
    id.target = parse(target);
    if (target.sa_family == AF_IB) {
        const uint64_t service = be64toh(reinterpret_cast<const sockaddr_ib&>(target).sib_sid);
        const bool known = service >> 16 == RDMA_PS_TCP || service >> 16 == RDMA_PS_IB;
        id.space =
            known ? static_cast<rdma_port_space>(service >> 16) : RDMA_PS_IPOIB;  // where nobody listens
        id.target.port = service;
    }
    Port* far = owner_of(id.target, all_ports());
    if (!id.port && far) choose_source(id, *far);
    if (!id.port && target.sa_family == AF_IB) return ENODEV;
    const bool answers = far && id.port && far->network == id.port->network && far->up && id.port->up;
    int status = 0;
    if (!id.port)
        status = -ENETUNREACH;
    else if (target.sa_family != AF_IB && (resolution_is_blocked() || !answers))
        status = -ETIMEDOUT;
    id.path.remote_port = far;
    id.state = CmState::kResolvingAddress;
    finish_resolution(id, Signal::kAddressResult, status);
    return 0;
}

int resolve_route(CmId& id) {
    if (has_lost_device(id)) return ENODEV;
    if (id.state != CmState::kAddressResolved) {
        return broken(Rule::kCmState, "a route is asked for and the address is not resolved");
    }
    const Port* far = id.path.remote_port;
    const Link link = id.port->device->link;
    int status = 0;
    if (link == Link::kInfiniband) {
        ++id.owner->counts.sa_queries;
        if (!far || !far->up || !has_path(*id.port, *far, id.source.pkey)) status = -EINVAL;
        if (!id.port->up || resolution_is_blocked()) status = -ETIMEDOUT;
        if (id.port->up) ++fabric().sa_queries;
        if (status == 0) ++fabric().sa_path_records;
    }
    if (status == 0) {
        id.path.mtu = std::min(id.port->mtu, far->mtu);
        id.path.pkey = id.source.pkey;
        id.path.traffic_class = id.type_of_service;
        id.path.hop_limit =
            link == Link::kRoce || needs_router(*id.port, *far) ? kRoutedHops : requires_grh(*id.port);
        id.path.service_level = service_level_of(*id.port, *far);
    }
    id.state = CmState::kResolvingRoute;
    finish_resolution(id, Signal::kRouteResult, status);
    return 0;
}

int start_listening(CmId& id, int backlog) {
    constexpr int kMostBacklog = 1024;
    if (has_lost_device(id)) return ENODEV;
    if (id.state == CmState::kIdle) {
        if (const int error = bind_to(id, CmAddress{AF_INET, gid_of_ip(0), 0, kDefaultPkey})) return error;
    }
    if (id.state != CmState::kBound)
        return broken(Rule::kCmState, "an identifier that is in use cannot listen");
    id.backlog = backlog > 0 && backlog < kMostBacklog ? backlog : kMostBacklog;
    id.state = CmState::kListening;
    return 0;
}

void describe_path(const CmId& id, IdHandle& handle) {
    rdma_route& route = handle.visible.route;
    const Port* far = id.path.remote_port;
    const bool by_ip = id.port->device->link == Link::kRoce;
    route.addr.addr.ibaddr = {by_ip ? id.source.gid : id.port->gids[0].value,
                              by_ip || !far ? id.target.gid : far->gids[0].value, htobe16(id.source.pkey)};
    if (id.state < CmState::kRouteResolved || !far || is_iwarp(id)) return;
    ibv_sa_path_rec& path = handle.path;
    path.sgid = route.addr.addr.ibaddr.sgid;
    path.dgid = route.addr.addr.ibaddr.dgid;
    path.slid = htobe16(id.port->lid);
    path.dlid = htobe16(far->lid);
    path.pkey = htobe16(id.path.pkey);
    path.sl = id.path.service_level;
    path.mtu = id.path.mtu;
    path.hop_limit = id.path.hop_limit;
    path.traffic_class = id.path.traffic_class;
    path.reversible = 1;
    route.path_rec = &path;
    route.num_paths = 1;
}

}  // namespace

void publish(rdma_cm_id* visible) {
    const CmId& id = shared(visible);
    Device* device = nullptr;
    {
        const Guard guard;
        render(id, id.source, visible->route.addr.src_storage);
        render(id, id.target, visible->route.addr.dst_storage);
        if (!id.port) return;
        device = id.port->device;
        visible->port_num = id.port->number;
        describe_path(id, id_handle(visible));
    }
    visible->verbs = library_context(*device);
}

extern "C" {

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
    const int error = locked([&] { return bind_to(shared(id), *address); });
    if (!error) publish(id);
    return cm_result(error);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
    const int error = locked([&] { return start_listening(shared(id), backlog); });
    if (!error) publish(id);
    return cm_result(error);
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* target, int) {
    return conclude(id, locked([&] { return resolve_address(shared(id), source, *target); }));
}

int rdma_resolve_route(rdma_cm_id* id, int) {
    block_for(options().block_route_ms);
    return conclude(id, locked([&] { return resolve_route(shared(id)); }));
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return htobe16(parse(id->route.addr.src_addr).port); }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return htobe16(parse(id->route.addr.dst_addr).port); }

}  // extern "C"
}  // namespace btl_rdma::sim
