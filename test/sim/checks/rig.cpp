#include "test/sim/checks/rig.hpp"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <infiniband/ib.h>
#include <poll.h>
#include <sys/mman.h>

#include <chrono>

namespace btl_rdma::sim::checks {
namespace {

sockaddr* raw(sockaddr_storage& address) { return reinterpret_cast<sockaddr*>(&address); }

void advance(rdma_cm_id* id, const End& end) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        ibv_qp_attr attr{};
        attr.qp_state = state;
        int mask = 0;
        ASSERT_EQ(rdma_init_qp_attr(id, &attr, &mask), 0);
        ASSERT_EQ(end.modify(attr, mask), 0);
    }
}

rdma_conn_param offer(const End& end, std::span<const uint8_t> data = {}) {
    return {data.data(), static_cast<uint8_t>(data.size()), 2, 2, 0, 7, 7, 0, end.qp->qp_num};
}

}  // namespace

void move_to_host(int host) { setenv("BTL_RDMA_SIM_HOST", ("n" + std::to_string(host)).c_str(), 1); }

bool becomes_readable(int fd, int milliseconds) {
    pollfd item{fd, POLLIN, 0};
    return poll(&item, 1, milliseconds) == 1;
}

uint64_t count(int host, const char* name, const char* where) {
    move_to_host(host);
    return reinterpret_cast<uint64_t (*)(const char*, const char*)>(
        dlsym(RTLD_DEFAULT, "btl_rdma_sim_count"))(name, where);
}

void run_command(const std::string& command) { ASSERT_EQ(system(command.c_str()), 0) << command; }

std::chrono::milliseconds time_of(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
}

End::End(int host, bool with_srq) : host(host) {
    move_to_host(host);
    memory = static_cast<uint8_t*>(
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < kBytes; ++i) memory[i] = host == 1 ? 1 + i % 251 : 0;
    ibv_device** devices = ibv_get_device_list(nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    pd = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    cq = ibv_create_cq(context, 2 * kDepth, nullptr, channel, 0);
    ibv_srq_init_attr shared{nullptr, {kDepth, 1, 0}};
    if (with_srq) srq = ibv_create_srq(pd, &shared);
    register_with(kAllAccess);
    qp = make_qp();
}

End::~End() {
    if (qp) ibv_destroy_qp(qp);
    if (srq) ibv_destroy_srq(srq);
    ibv_dereg_mr(mr);
    ibv_destroy_cq(cq);
    ibv_destroy_comp_channel(channel);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    munmap(memory, kBytes);
}

ibv_port_attr End::port() const {
    ibv_port_attr attr{};
    EXPECT_EQ(ibv_query_port(context, 1, &attr), 0);
    return attr;
}

ibv_qp* End::make_qp() const {
    ibv_qp_init_attr init{nullptr, cq, cq, srq, {kDepth, kDepth, 1, 1, 0}, IBV_QPT_RC, 0};
    return ibv_create_qp(pd, &init);
}

ibv_device_attr End::device() const {
    ibv_device_attr attr{};
    EXPECT_EQ(ibv_query_device(context, &attr), 0);
    return attr;
}

void End::remake_qp(uint32_t inline_bytes, uint64_t operations) {
    ibv_destroy_qp(qp);
    ibv_qp_init_attr_ex init{};
    init.send_cq = init.recv_cq = cq;
    init.cap = {kDepth, kDepth, 1, 1, inline_bytes};
    init.qp_type = IBV_QPT_RC;
    init.comp_mask = IBV_QP_INIT_ATTR_PD | (operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
    init.pd = pd;
    init.send_ops_flags = operations;
    qp = ibv_create_qp_ex(context, &init);
}

void End::register_with(int access) {
    if (mr) ibv_dereg_mr(mr);
    mr = ibv_reg_mr(pd, memory, kBytes, access);
}

int End::receive(uint32_t length) const {
    ibv_sge target = entry(length);
    ibv_recv_wr wr{7, nullptr, &target, 1};
    ibv_recv_wr* bad = nullptr;
    return srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
}

ibv_wc End::completion() const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    ibv_wc wc{};
    while (ibv_poll_cq(cq, 1, &wc) != 1) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no completion came");
    }
    return wc;
}

ibv_async_event End::async_event() const {
    ibv_async_event event{};
    if (!becomes_readable(context->async_fd) || ibv_get_async_event(context, &event) != 0)
        throw std::runtime_error("no event came");
    ibv_ack_async_event(&event);
    return event;
}

sockaddr_storage End::ip_address() const {
    move_to_host(host);
    sockaddr_storage found{};
    ifaddrs* first = nullptr;
    EXPECT_EQ(getifaddrs(&first), 0);
    for (const ifaddrs* item = first; item && !found.ss_family; item = item->ifa_next) {
        const std::string_view name = item->ifa_name;
        if (item->ifa_addr->sa_family != AF_INET || name == "lo" || name == "eth0") continue;
        memcpy(&found, item->ifa_addr, sizeof(sockaddr_in));
    }
    freeifaddrs(first);
    return found;
}

sockaddr_storage End::ib_address() const {
    sockaddr_storage storage{};
    auto& address = reinterpret_cast<sockaddr_ib&>(storage);
    ibv_gid gid{};
    EXPECT_EQ(ibv_query_gid(context, 1, 0, &gid), 0);
    address = {AF_IB, 0xffff, 0, {}, htobe64(RDMA_IB_IP_PS_TCP), htobe64(RDMA_IB_IP_PS_MASK), 0};
    memcpy(&address.sib_addr, &gid, sizeof gid);
    return storage;
}

Work::Work(const End& from, const End& to, ibv_wr_opcode opcode, uint32_t length)
    : from(from), entry(from.entry(length)) {
    wr.sg_list = &entry;
    wr.num_sge = 1;
    wr.opcode = opcode;
    wr.send_flags = IBV_SEND_SIGNALED;
    if (opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
        wr.wr.atomic = {to.address(), 0, 0, to.mr->rkey};
    else
        wr.wr.rdma = {to.address(), to.mr->rkey};
}

int Work::post() {
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(from.qp, &wr, &bad);
}

ibv_wc_status Work::run() {
    EXPECT_EQ(post(), 0);
    return from.completion().status;
}

Event next_event(rdma_event_channel* channel) {
    rdma_cm_event* event = nullptr;
    if (!becomes_readable(channel->fd) || rdma_get_cm_event(channel, &event) != 0)
        throw std::runtime_error("no event came");
    const auto* data = static_cast<const uint8_t*>(event->param.conn.private_data);
    Event copy{event->event, event->status, {data, data + event->param.conn.private_data_len}, event->id};
    rdma_ack_cm_event(event);
    return copy;
}

Call::Call(End& caller, End& callee, bool native)
    : caller(caller), callee(callee), source(native ? caller.ib_address() : caller.ip_address()) {
    sockaddr_storage target = native ? callee.ib_address() : callee.ip_address();
    move_to_host(callee.host);
    EXPECT_EQ(rdma_create_id(in, &listener, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_bind_addr(listener, raw(target)), 0);
    EXPECT_EQ(rdma_listen(listener, 0), 0);
    move_to_host(caller.host);
    EXPECT_EQ(rdma_create_id(out, &active, nullptr, RDMA_PS_TCP), 0);
}

Call::~Call() {
    for (rdma_cm_id* id : {active, passive, listener}) {
        if (id) rdma_destroy_id(id);
    }
    rdma_destroy_event_channel(out);
    rdma_destroy_event_channel(in);
}

void Call::resolve_address() {
    EXPECT_EQ(rdma_resolve_addr(active, raw(source), rdma_get_local_addr(listener), 1000), 0);
    EXPECT_EQ(next_event(out).type, RDMA_CM_EVENT_ADDR_RESOLVED);
}

void Call::resolve() {
    resolve_address();
    EXPECT_EQ(rdma_resolve_route(active, 1000), 0);
    EXPECT_EQ(next_event(out).type, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

int Call::connect(std::span<const uint8_t> data) {
    rdma_conn_param param = offer(caller, data);
    return rdma_connect(active, &param);
}

Event Call::await_request() {
    Event request = next_event(in);
    EXPECT_EQ(request.type, RDMA_CM_EVENT_CONNECT_REQUEST);
    passive = request.id;
    return request;
}

void Call::accept() {
    advance(passive, callee);
    rdma_conn_param param = offer(callee);
    EXPECT_EQ(rdma_accept(passive, &param), 0);
    EXPECT_EQ(next_event(out).type,
              caller.is_iwarp() ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE);
    if (!caller.is_iwarp()) {
        advance(active, caller);
        EXPECT_EQ(rdma_establish(active), 0);
    }
    EXPECT_EQ(next_event(in).type, RDMA_CM_EVENT_ESTABLISHED);
}

void Call::establish() {
    resolve();
    EXPECT_EQ(connect(), 0);
    await_request();
    accept();
}

void connect_by_hand(const End& end, const End& peer, const std::function<void(ibv_qp_attr&)>& change,
                     ibv_qp_state last) {
    constexpr std::array<int, 4> kMasks = {
        0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
            IBV_QP_MIN_RNR_TIMER,
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    ibv_qp_attr attr{};
    attr.port_num = attr.ah_attr.port_num = 1;
    attr.ah_attr.dlid = peer.port().lid;
    attr.qp_access_flags = kRemoteAccess;
    attr.path_mtu = IBV_MTU_1024;
    attr.dest_qp_num = peer.qp->qp_num;
    attr.max_rd_atomic = attr.max_dest_rd_atomic = attr.min_rnr_timer = 1;
    attr.timeout = 8;
    attr.retry_cnt = attr.rnr_retry = 7;
    if (change) change(attr);
    for (int state = IBV_QPS_INIT; state <= last; ++state) {
        attr.qp_state = static_cast<ibv_qp_state>(state);
        EXPECT_EQ(end.modify(attr, IBV_QP_STATE | kMasks.at(state)), 0);
    }
}

void connect_both_by_hand(const End& a, const End& b, const std::function<void(ibv_qp_attr&)>& change) {
    connect_by_hand(a, b, change);
    connect_by_hand(b, a, change);
}

}  // namespace btl_rdma::sim::checks
