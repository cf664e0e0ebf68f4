// The shared half of every verbs and connection-manager object: what a device and a kernel would hold.
#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include "test/sim/adapter/rings.hpp"
#include "test/sim/core/options.hpp"
#include "test/sim/core/topology.hpp"

namespace btl_rdma::sim {

// In the order in which a dead process's objects are removed.
enum class Kind : uint8_t { kCmId, kQp, kSrq, kCq, kMr, kAh, kPd, kCmChannel, kCompChannel, kUmad, kContext };
constexpr auto kKindNames = std::to_array<const char*>(
    {"cm_id", "qp", "srq", "cq", "mr", "ah", "pd", "cm_channel", "comp_channel", "umad", "context"});

struct Counts {
    uint64_t send_requests;
    uint64_t send_doorbells;
    uint64_t receive_requests;
    uint64_t receive_doorbells;
    uint64_t completions;
    uint64_t bytes;
    uint64_t registrations;
    uint64_t pinned;
    uint64_t peak_pinned;
    uint64_t qps_created;
    uint64_t peak_qps;
    uint64_t sa_queries;
};

struct HostCounts {
    uint64_t rnr_waits;
    uint64_t fork_inits;
};

struct Process {
    Ref<Process> next;
    pid_t pid;
    int host;
    int rank;      // -1 outside a launched job
    int watch_fd;  // the supervisor's descriptor for it, or 0
    Counts counts;
    std::array<uint64_t, kCallNames.size()> calls;
    std::array<uint32_t, kKindNames.size()> live;
};

struct Object {
    Ref<Object> chain;
    Kind kind;
    uint32_t scope;  // the device, for numbers that are per device
    uint32_t number;
    Ref<Process> owner;
    void* handle;      // what the owner's program knows it by; meaningless in other processes
    uint32_t users;    // objects that must be destroyed first
    uint32_t unacked;  // events handed out and not acknowledged
    uint64_t pinned;   // bytes, which count against its owner's limit
    bool library_owned;
};

struct Letter {
    Ref<Letter> next;
    Ref<Object> subject;
    int type;
    int value;
    uint32_t length;
    char* body() { return reinterpret_cast<char*>(this + 1); }
};

// A queue of events behind a descriptor that is readable while the queue holds any.
struct Mailbox : Object {
    Queue<Letter> letters;
    Ref<Device> device;  // of a context or a completion channel
    bool closed;         // its device is gone, and it stays readable
    int fd;
};

struct Mr : Object {
    Ref<Object> pd;
    uint64_t address;
    uint64_t iova;
    uint64_t length;
    unsigned access;
    bool is_on_gpu;
};
// The two keys of a region differ, so that one cannot stand in for the other.
constexpr uint32_t local_key(uint32_t number) { return number << 8 | 0x1c; }
constexpr uint32_t remote_key(uint32_t number) { return number << 8 | 0xe7; }

struct Completion {
    Ref<Completion> next;
    ibv_wc wc;
    bool receive;
    uint64_t sequence;
    uint32_t epoch;
    uint32_t srq_number;
};

enum class Armed : uint8_t { kNo, kSolicited, kAny };

struct Cq : Object {
    Ref<Mailbox> context;
    Ref<Mailbox> channel;
    Queue<Completion> entries;
    uint32_t depth;
    Armed armed;
    bool overrun;
    Ref<CompletionRing> ring;  // on a ConnectX it takes the place of `entries`
};

struct Receive {
    Ref<Receive> next;
    uint64_t id;
    uint32_t count;
    ibv_sge* scatter() { return reinterpret_cast<ibv_sge*>(this + 1); }
};

struct ReceiveQueue {
    Queue<Receive> posted;
    uint32_t occupied;  // a slot is free only when its completion has been polled
    uint32_t depth;
    uint32_t scatter;
    bool awaited;
    ReceiveRing ring;  // on a ConnectX, receives are fetched from here as they are needed
};

struct Srq : Object {
    Ref<Mailbox> context;
    Ref<Object> pd;
    ReceiveQueue receives;
    uint32_t limit;
};

struct Request {
    Ref<Request> next;
    ibv_send_wr wr;  // its pointers are not used; the list, or the inline bytes, follow this structure
    uint64_t sequence;
    uint64_t length;
    Nanoseconds not_before;
    Nanoseconds link_free;  // when the request ahead of it left the link, if it had to wait for that
    bool landed;            // and waits for the time that its bytes take on the link
    bool completed;         // reported before it has landed, as iWARP may do with a write
    Ref<Port> datagram_port;
    bool datagram_global;
    ibv_grh route_header;    // of such a datagram; only a ConnectX fills it in
    uint8_t datagram_level;  // its service level; on RoCE, the kind of that header
    ibv_wc_status refusal;   // the adapter could not make sense of it
    uint32_t keyless;        // a bit for each entry of the list that is inline data in the send queue
    ibv_sge* gather() { return reinterpret_cast<ibv_sge*>(this + 1); }
};

enum class Wait : uint8_t { kNone, kLatency, kReceive, kPeerNotReady, kUnreachable };

struct Qp : Object {
    Ref<Qp> next;  // among the stalled
    Ref<Device> device;
    Ref<Mailbox> context;
    Ref<Object> pd;
    Ref<Cq> send_cq;
    Ref<Cq> receive_cq;
    Ref<Srq> srq;
    ibv_qp_type type;
    bool signal_all;
    ibv_qp_attr attr;
    Ref<Port> port;
    Ref<Port> remote_port;
    ReceiveQueue receives;
    Queue<Request> pending;
    uint64_t posted;
    uint64_t retired;
    std::array<uint64_t, 16> last_reads;  // their sequence numbers, newest first
    uint32_t epoch;                       // counts resets, after which old completions free no slots
    uint32_t sent;
    uint32_t received;
    Wait wait;
    bool stalled;
    Nanoseconds deadline;
    Ref<ReceiveQueue> awaited_queue;
    uint8_t member;     // of a bond
    uint32_t iwarp_id;  // the identifier whose connection this is
    bool iwarp_passive;
    Ref<SendRing> ring;  // only on a ConnectX
};

}  // namespace btl_rdma::sim
