// The kernel's side of the connection manager: identifiers, and the messages between them.
#pragma once

#include <rdma/rdma_cma.h>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

enum class CmState : uint8_t {
    kIdle,
    kBound,
    kListening,
    kResolvingAddress,
    kAddressResolved,
    kResolvingRoute,
    kRouteResolved,
    kRequestSent,
    kRequestReceived,
    kReplySent,
    kReplyReceived,
    kEstablished,
    kDisconnectSent,
    kDisconnectReceived,
    kClosed,
};

// An IP address is held as the GID that RoCE would make of it.
struct CmAddress {
    int family;
    ibv_gid gid;
    uint16_t port;
    uint16_t pkey;
};

// What one end tells the other; also the body of an event.
struct CmOffer {
    rdma_conn_param param;  // without its pointer
    uint32_t psn;
    std::array<uint8_t, 255> data;
};

struct CmPath {
    Ref<Port> remote_port;  // null if the address leads nowhere
    ibv_mtu mtu;
    uint16_t pkey;
    uint8_t service_level;
    uint8_t traffic_class;
    uint8_t hop_limit;
};

struct CmId : Object {
    Ref<CmId> next;  // among the bound
    Ref<Mailbox> channel;
    int host;
    rdma_port_space space;
    CmState state;
    bool holds_port;
    bool ipv6_only;
    bool reuses_address;
    bool abandoned;  // its destruction has begun, so it gets no more events
    uint8_t ack_timeout;
    uint8_t type_of_service;
    CmAddress source;
    CmAddress target;
    Ref<Port> port;
    CmPath path;
    uint32_t peer;
    uint32_t listener;  // until the program has been told of the request
    uint32_t backlog;
    uint32_t waiting_requests;
    CmOffer ours;
    CmOffer theirs;
    Nanoseconds last_due;  // a late message holds back those sent after it
};

enum class Signal : uint8_t {
    kAddressResult,
    kRouteResult,
    kRequest,
    kReply,
    kReady,
    kReject,
    kDisconnect,
    kDisconnectReply,
    kTimeout,
    kTimewaitExit,
};

struct CmMessage {
    Ref<CmMessage> next;
    Nanoseconds due;
    Signal signal;
    uint32_t to;
    int status;
    CmState awaited_in;  // a time-out applies only in this state
    bool duplicate;
    Nanoseconds resent_until;  // while a port is down
    CmId sender;               // as it was when it sent; it may be gone on arrival
};

CmId* find_id(uint32_t number);
Queue<CmId>& ids_bound_near(uint16_t port);  // those on that port, and a few others
inline bool is_iwarp(const CmId& id) { return id.port && id.port->device->link == Link::kIwarp; }
inline bool is_iwarp_adapter(const CmId& id) { return id.port && id.port->device->request_seconds != 0; }
inline bool has_lost_device(const CmId& id) { return id.port && id.port->device->removed; }
inline bool is_wildcard(const CmAddress& address) {
    return same_gid(address.gid, {}) || same_gid(address.gid, gid_of_ip(0));
}

void raise_event(CmId& id, rdma_cm_event_type type, int status = 0, const CmOffer* offer = nullptr);
void finish_resolution(CmId& id, Signal step, int status);
void send_request(CmId& id);
// Returns an error number.
int send_reply(CmId& id);
void send_ready(CmId& id);
void send_reject(CmId& id);
void disconnect(CmId& id);
void remove_id(CmId& id);

// On iWARP a queue pair and its connection end together.
void close_iwarp_stream(Qp& qp);

// Delivers the messages that are due, and returns when the next one is.
Nanoseconds deliver_cm_messages();

}  // namespace btl_rdma::sim
