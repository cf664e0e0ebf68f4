// Contexts, attributes, protection domains, memory regions and address handles.
#include <bit>
#include <cstdlib>

#include "test/sim/core/attributes.hpp"
#include "test/sim/core/creation.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/core/transitions.hpp"
#include "test/sim/kernel/command.hpp"

namespace btl_rdma::sim {
namespace {

// With BlueFlame turned off, libmlx5 asks for the same UARs uncached, which is by other offsets.
uint32_t first_uar() {
    const char* setting = getenv("MLX5_SHUT_UP_BF");
    return setting && strcmp(setting, "0") != 0 ? MLX5_IB_MMAP_NC_PAGE << 8 : 0;
}

int destroy(const Command& command, Kind kind) {
    auto* object = command.find<Object>(kind, command.request<uint32_t>());
    return object ? remove_if_unused(*object) : EINVAL;
}

}  // namespace

int get_context(const Command& command) {
    const auto request = command.driver_request<mlx5_ib_alloc_ucontext_req_v2>(sizeof(ib_uverbs_get_context));
    if (request.flags & MLX5_IB_ALLOC_UCTX_DEVX) return EOPNOTSUPP;
    if (request.total_num_bfregs != kSharedRegisters) return EINVAL;
    DeviceFile& file = command.file;
    file.first_uar = first_uar();
    file.exclusive_registers = std::min(request.num_low_latency_bfregs, kSharedRegisters - 1);
    const Guard guard;
    if (const int error = make_context(command.device, file.context)) return error;
    add_event_file(*file.context);
    ib_uverbs_get_context_resp response{};
    response.async_fd = file.context->fd;
    response.num_comp_vectors = 1;
    command.respond(response);

    const uint32_t depth = command.device.limits.queue_depth;
    mlx5_ib_alloc_ucontext_resp driver{};
    driver.qp_tab_size = 1 << 17;
    driver.bf_reg_size = 2 * kBlueFlameBytes;
    driver.tot_bfregs = kSharedRegisters;
    driver.cache_line_size = 64;
    driver.max_sq_desc_sz = kLargestWqe;
    driver.max_rq_desc_sz = kLargestReceiveWqe;
    driver.max_send_wqebb = driver.max_recv_wr = driver.max_srq_recv_wr = depth;
    driver.num_ports = options().ports;
    driver.response_length = sizeof driver;
    driver.cqe_version = 1;
    driver.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
    driver.log_uar_size = std::countr_zero(kUarBytes);
    driver.num_uars_per_page = 1;
    driver.num_dyn_bfregs = kDynamicRegisters;
    command.driver_respond(sizeof response, driver);
    return 0;
}

int query_device(const Command& command) {
    const ibv_device_attr attr = attributes_of(command.device);
    ib_uverbs_ex_query_device_resp response{};
    ib_uverbs_query_device_resp& base = response.base;
    base.fw_ver = uint64_t{16} << 32 | 35 << 16;
    base.node_guid = attr.node_guid;
    base.sys_image_guid = attr.sys_image_guid;
    base.max_mr_size = attr.max_mr_size;
    base.page_size_cap = attr.page_size_cap;
    base.vendor_id = attr.vendor_id;
    base.vendor_part_id = attr.vendor_part_id;
    base.max_qp = attr.max_qp;
    base.max_qp_wr = attr.max_qp_wr;
    response.device_cap_flags_ex = base.device_cap_flags = attr.device_cap_flags;
    base.max_sge = attr.max_sge;
    base.max_sge_rd = attr.max_sge_rd;
    base.max_cq = attr.max_cq;
    base.max_cqe = attr.max_cqe;
    base.max_mr = attr.max_mr;
    base.max_pd = attr.max_pd;
    base.max_qp_rd_atom = attr.max_qp_rd_atom;
    base.max_res_rd_atom = attr.max_res_rd_atom;
    base.max_qp_init_rd_atom = attr.max_qp_init_rd_atom;
    base.atomic_cap = attr.atomic_cap;
    base.max_ah = attr.max_ah;
    base.max_srq = attr.max_srq;
    base.max_srq_wr = attr.max_srq_wr;
    base.max_srq_sge = attr.max_srq_sge;
    base.max_pkeys = attr.max_pkeys;
    base.local_ca_ack_delay = attr.local_ca_ack_delay;
    base.phys_port_cnt = attr.phys_port_cnt;
    response.response_length = command.response_length(sizeof response);
    command.respond(response);
    return 0;
}

int query_port(const Command& command) {
    const Port* port = port_of(command.device, command.request<ib_uverbs_query_port>().port_num);
    if (!port) return EINVAL;
    const ibv_port_attr attr = attributes_of(*port);
    ib_uverbs_query_port_resp response{};
    response.port_cap_flags = attr.port_cap_flags;
    response.max_msg_sz = attr.max_msg_sz;
    response.gid_tbl_len = attr.gid_tbl_len;
    response.pkey_tbl_len = attr.pkey_tbl_len;
    response.lid = attr.lid;
    response.sm_lid = attr.sm_lid;
    response.state = attr.state;
    response.max_mtu = attr.max_mtu;
    response.active_mtu = attr.active_mtu;
    response.max_vl_num = attr.max_vl_num;
    response.subnet_timeout = attr.subnet_timeout;
    response.active_width = attr.active_width;
    response.active_speed = attr.active_speed;
    response.phys_state = attr.phys_state;
    response.link_layer = attr.link_layer;
    response.flags = attr.flags;
    command.respond(response);
    return 0;
}

int allocate_pd(const Command& command) {
    const Guard guard;
    if (should_fail(Call::kAllocPd)) return ENOMEM;
    const Object& pd = make_object<Object>(Kind::kPd, nullptr);
    ++command.file.context->users;
    ib_uverbs_alloc_pd_resp response{};
    response.pd_handle = pd.number;
    command.respond(response);
    command.driver_respond(sizeof response, mlx5_ib_alloc_pd_resp{pd.number});
    return 0;
}

int deallocate_pd(const Command& command) {
    const Guard guard;
    const int error = destroy(command, Kind::kPd);
    if (!error) --command.file.context->users;
    return error;
}

int register_mr(const Command& command) {
    const auto request = command.request<ib_uverbs_reg_mr>();
    Region region{request.start, request.length, request.hca_va, request.access_flags};
    if (const int error = fault_in(region)) return error;
    const Guard guard;
    auto* pd = command.find<Object>(Kind::kPd, request.pd_handle);
    if (!pd) return EINVAL;
    Mr* mr = nullptr;
    if (const int error = make_mr(command.device, *pd, region, mr)) return error;
    ib_uverbs_reg_mr_resp response{};
    response.mr_handle = mr->number;
    response.lkey = local_key(mr->number);
    response.rkey = remote_key(mr->number);
    command.respond(response);
    return 0;
}

int deregister_mr(const Command& command) {
    const Guard guard;
    return destroy(command, Kind::kMr);
}

// Only RoCE has this command, by which libmlx5 learns the peer's MAC address.
int create_ah(const Command& command) {
    const ib_uverbs_ah_attr given = command.request<ib_uverbs_create_ah>().attr;
    ibv_ah_attr address{};
    memcpy(&address.grh.dgid, given.grh.dgid, sizeof given.grh.dgid);
    address.grh.sgid_index = given.grh.sgid_index;
    address.grh.hop_limit = given.grh.hop_limit;
    address.sl = given.sl;
    address.is_global = given.is_global;
    address.port_num = given.port_num;
    const Guard guard;
    if (const int error = check_address(command.device, address)) return error;
    const Port* far = destination(*port_of(command.device, address.port_num), address);
    if (!far) return ETIMEDOUT;
    ib_uverbs_create_ah_resp response{};
    response.ah_handle = make_object<Object>(Kind::kAh, nullptr).number;
    command.respond(response);
    mlx5_ib_create_ah_resp driver{};
    driver.response_length = sizeof driver;
    std::ranges::copy(far->mac, driver.dmac);
    command.driver_respond(sizeof response, driver);
    return 0;
}

int destroy_ah(const Command& command) {
    const Guard guard;
    return destroy(command, Kind::kAh);
}

}  // namespace btl_rdma::sim
