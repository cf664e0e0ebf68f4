// The library's side of a connection-manager identifier.
#pragma once

#include "test/sim/core/calls.hpp"
#include "test/sim/core/connections.hpp"

namespace btl_rdma::sim {

struct CmChannelHandle {
    rdma_event_channel visible;
    Mailbox* shared;
};

struct IdHandle {
    rdma_cm_id visible;
    CmId* shared;
    bool synchronous;  // it has a channel of its own, and its calls wait for their events
    ibv_sa_path_rec path;
};

inline IdHandle& id_handle(rdma_cm_id* id) { return *reinterpret_cast<IdHandle*>(id); }
inline CmId& shared(rdma_cm_id* id) { return *id_handle(id).shared; }
inline Mailbox& shared(rdma_event_channel* channel) {
    return *reinterpret_cast<CmChannelHandle*>(channel)->shared;
}

// Turns an error number into librdmacm's way of failing.
inline int cm_result(int error) { return report(error) ? -1 : 0; }

template <class Step>
int locked(Step step) {
    const Guard guard;
    return step();
}

// These are called without the lock.
ibv_context* library_context(Device& device);
// Copies the addresses, the device and the path to where the program sees them.
void publish(rdma_cm_id* id);
// The result of a call that leads to an event. A synchronous identifier waits for that.
int conclude(rdma_cm_id* id, int error);
// Waits for as long as an iWARP adapter has a request outstanding on the identifier.
void await_driver(const CmId& id);
// Moves a queue pair made by rdma_create_qp to RTS, and returns an error number.
int start_queue_pair(rdma_cm_id* id, const rdma_conn_param* accepted);
void stop_queue_pair(rdma_cm_id* id);

}  // namespace btl_rdma::sim
