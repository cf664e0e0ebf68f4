// Two ends of a connection in one process, for the tests of the simulated fabric itself.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

namespace btl_rdma::sim::checks {

constexpr size_t kBytes = 65536;
constexpr int kDepth = 8;
constexpr int kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess;

// Later calls are made as on this host, which counts from 1.
void move_to_host(int host);
bool becomes_readable(int fd, int milliseconds = 5000);
// The fabric's count of that name on the host.
uint64_t count(int host, const char* name, const char* where = nullptr);
void run_command(const std::string& command);

std::chrono::milliseconds time_of(const std::function<void()>& work);

// A host's first device, with one of everything. Its memory is shared with forked children.
struct End {
    explicit End(int host, bool with_srq = false);
    ~End();
    End(const End&) = delete;
    End& operator=(const End&) = delete;

    [[nodiscard]] bool is_iwarp() const { return context->device->transport_type == IBV_TRANSPORT_IWARP; }
    [[nodiscard]] ibv_port_attr port() const;
    [[nodiscard]] ibv_device_attr device() const;
    [[nodiscard]] ibv_qp* make_qp() const;
    // Replaces the queue pair with one that takes inline data, and has the extended interface if
    // `operations`.
    void remake_qp(uint32_t inline_bytes, uint64_t operations = 0);
    void register_with(int access);
    int modify(ibv_qp_attr attr, int mask) const { return ibv_modify_qp(qp, &attr, mask); }
    [[nodiscard]] ibv_sge entry(uint32_t length) const { return {address(), length, mr->lkey}; }
    [[nodiscard]] uint64_t address() const { return reinterpret_cast<uint64_t>(memory); }
    int receive(uint32_t length = kBytes) const;
    // Waits for the next completion.
    [[nodiscard]] ibv_wc completion() const;
    [[nodiscard]] ibv_async_event async_event() const;
    [[nodiscard]] sockaddr_storage ip_address() const;
    [[nodiscard]] sockaddr_storage ib_address() const;

    int host;
    uint8_t* memory;
    ibv_context* context;
    ibv_pd* pd;
    ibv_comp_channel* channel;
    ibv_cq* cq;
    ibv_srq* srq = nullptr;
    ibv_mr* mr = nullptr;
    ibv_qp* qp;
};

// A signalled request between the starts of the two ends' memory.
struct Work {
    Work(const End& from, const End& to, ibv_wr_opcode opcode, uint32_t length = 8);
    int post();
    // Posts it and waits for its completion.
    ibv_wc_status run();

    const End& from;
    ibv_sge entry;
    ibv_send_wr wr{};
};

struct Event {
    rdma_cm_event_type type;
    int status;
    std::vector<uint8_t> data;
    rdma_cm_id* id;
};
Event next_event(rdma_event_channel* channel);

// A listener on n2 and a caller on n1, to be taken through a handshake step by step.
struct Call {
    Call(End& caller, End& callee, bool native = false);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    void resolve_address();
    void resolve();
    int connect(std::span<const uint8_t> data = {});
    Event await_request();
    void accept();
    void establish();

    End& caller;
    End& callee;
    sockaddr_storage source;
    rdma_event_channel* out = rdma_create_event_channel();
    rdma_event_channel* in = rdma_create_event_channel();
    rdma_cm_id* listener = nullptr;
    rdma_cm_id* active = nullptr;
    rdma_cm_id* passive = nullptr;
};

// Takes an InfiniBand queue pair to `last` by hand; `change` may spoil the attributes.
void connect_by_hand(const End& end, const End& peer, const std::function<void(ibv_qp_attr&)>& change = {},
                     ibv_qp_state last = IBV_QPS_RTS);

void connect_both_by_hand(const End& a, const End& b, const std::function<void(ibv_qp_attr&)>& change = {});

struct Apart : testing::Test {
    End a{1};
    End b{2};
};

// Connected through the connection manager.
struct Connected : Apart {
    Connected() { call.establish(); }
    Call call{a, b};
};

}  // namespace btl_rdma::sim::checks
