// What a device does that no verbs query shows. Other code asks these names, never a driver or a port's kind.
#pragma once

#include <infiniband/verbs.h>

namespace btl_rdma {

struct Capabilities {
    // What follows from the wire protocol. The defaults are those of InfiniBand and RoCE.

    // A send that finds no receive buffer is retried. Otherwise it ends the connection.
    bool has_rnr_retry = true;
    // The device itself gives up on a peer that does not answer.
    bool has_retry_limit = true;
    // An RDMA write completes only once the peer's adapter has it.
    bool acknowledges_writes = true;
    // The end that accepted a connection may send before the other end has.
    bool responder_may_send_first = true;
    // A packet carries a power of two of bytes, so a send just above a multiple of that takes one more.
    bool has_power_of_two_mtu = true;
    // The local buffer of an RDMA read must be registered for remote writes.
    bool read_sink_needs_remote_write = false;

    // rdma_connect may wait for the peer's host: for its TCP connection, or for its port mapper.
    bool connect_may_block = false;

    // The ways and defects of single drivers.

    // The processor moves the bytes, so a rendezvous saves no copy. While they arrive the program hardly
    // runs, so its acknowledgements come late.
    bool is_software = false;
    // Reads beyond the agreed depth wait in the send queue without holding anything else up.
    bool queues_excess_reads = true;
    // A post to a broken connection raises SIGPIPE in the calling thread.
    bool post_raises_sigpipe = false;
    // A blocked rdma_connect waits for two minutes, unless a signal ends it.
    bool connect_must_be_cancelled = false;
    // A completion queue that is armed for solicited events raises none.
    bool lacks_solicited_events = false;
    // From a page up, a request that is not signalled is sent page by page, which is slower than a copy.
    bool copies_only_signaled_requests = false;
    // After a lost packet, an RDMA read can stop halfway and yet report success.
    bool read_may_end_short = false;
    // The kernel's connection manager can stop working on the device, while queue pairs still do.
    bool connection_manager_may_die = false;
    // A completion queue is corrupted if a batch of polls ends after ibv_next_poll has found nothing.
    bool polls_singly = false;
};

Capabilities capabilities_of(ibv_transport_type transport, const ibv_device_attr& attributes);

}  // namespace btl_rdma
