// The life of queue pairs and their completions. Whichever process makes a request possible carries it
// out, be it the sender, the receiver or the supervisor; no program gets a helper thread.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

Qp* find_qp(const Device& device, uint32_t number);
inline ReceiveQueue& receives_of(Qp& qp) { return qp.srq ? qp.srq->receives : qp.receives; }
inline bool is_iwarp(const Qp& qp) { return qp.device->link == Link::kIwarp; }
// A ConnectX's queue pair that is connected to itself has faults of its own, and uses up none of the links'.
inline bool is_self_test(const Qp& qp) {
    return qp.ring && qp.attr.dest_qp_num == qp.number && qp.remote_port == qp.port;
}

// Raises the completion event for which the queue was armed.
void notify(Cq& cq);
void complete_send(Qp& qp, const Request& request, ibv_wc_status status);
void complete_receive(Qp& qp, const ibv_wc& wc, bool solicited);
// Frees the queue slots that the completion stands for, and the completion.
void retire(const Cq& cq, Completion& completion);

void run_send_queue(Qp& qp);
bool has_receive(Qp& qp);
void receives_were_posted(ReceiveQueue& queue);
// Nothing tells a ConnectX of a new receive, so those who wait for one try again.
void look_for_receives();
void qp_became_ready(const Qp& qp);
void note_connection();
// Carries on with the requests that only waited for the clock.
void run_delayed();
// Tries every stalled queue pair again, and returns when that should next be done.
Nanoseconds retry_stalled();

// Moves to the error state and flushes.
void fail_qp(Qp& qp);
void fail_qp(Qp& qp, ibv_event_type event);
void reset_qp(Qp& qp);

// Removes a verbs object, whatever still uses it.
void remove_verbs_object(Object& object);
// Returns an error number.
int remove_if_unused(Object& object);

}  // namespace btl_rdma::sim
