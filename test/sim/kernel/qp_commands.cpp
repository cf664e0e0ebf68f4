// Queue pairs.
#include <bit>

#include "test/sim/adapter/engine.hpp"
#include "test/sim/adapter/queues.hpp"
#include "test/sim/core/creation.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/core/transitions.hpp"
#include "test/sim/kernel/command.hpp"

namespace btl_rdma::sim {
namespace {

// The exclusive registers go first, and then the least used of the others. Register 0 has no BlueFlame.
uint32_t choose_register(const DeviceFile& file) {
    const auto* const first = file.register_users.begin();
    const auto* const exclusive = file.register_users.end() - file.exclusive_registers;
    const auto* const unused = std::find(exclusive, file.register_users.end(), 0);
    if (unused != file.register_users.end()) return unused - first;
    return exclusive == first + 1 ? 0 : std::min_element(first + 1, exclusive) - first;
}

// Returns the register's index as libmlx5 counts them, which is four to a page.
uint32_t add_rings(Qp& qp, DeviceFile& file, const mlx5_ib_create_qp& driver) {
    const Ring receives{driver.buf_addr, driver.db_addr, driver.rq_wqe_count, 1U << driver.rq_wqe_shift};
    const Ring sends{receives.buffer + uint64_t{receives.entries} * receives.stride,
                     driver.db_addr + sizeof(uint32_t), driver.sq_wqe_count, kWqeBlock};
    static_cast<Ring&>(qp.receives.ring) = receives;
    // A thread domain brings a register of its own.
    const bool dynamic = driver.flags & MLX5_QP_FLAG_BFREG_INDEX;
    const uint32_t number = dynamic ? driver.bfreg_index : choose_register(file);
    add_ring(qp, sends, file.fd,
             (dynamic ? MLX5_IB_MMAP_ALLOC_WC << 8 : file.first_uar) + number / kRegistersPerUar);
    SendRing& ring = *qp.ring;
    ring.user_index = driver.uidx;
    ring.shared_register = dynamic ? -1 : static_cast<int>(number);
    if (!dynamic) ++file.register_users[number];
    if ((driver.flags & MLX5_QP_FLAG_SCATTER_CQE) && qp.type != IBV_QPT_UD) {
        ring.payload_room = qp.receive_cq->ring->stride / 2;
        if (qp.signal_all || (driver.flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE))
            ring.response_room = qp.send_cq->ring->stride / 2;
    }
    return number / kRegistersPerUar * 4 + number % kRegistersPerUar;
}

int check_layout(const mlx5_ib_create_qp& driver, const Limits& limits) {
    constexpr uint32_t kKnown =
        MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_BFREG_INDEX;
    if (driver.flags & ~kKnown) return EOPNOTSUPP;
    const auto fits = [&](uint32_t count) {
        return std::popcount(count) <= 1 && count <= limits.queue_depth;
    };
    const bool has_register =
        !(driver.flags & MLX5_QP_FLAG_BFREG_INDEX) || driver.bfreg_index < kDynamicRegisters;
    return fits(driver.sq_wqe_count) && fits(driver.rq_wqe_count) && has_register &&
                   driver.rq_wqe_shift < 32 && 1U << driver.rq_wqe_shift <= kLargestReceiveWqe
               ? 0
               : EINVAL;
}

// These copy between the kernel's form and the library's, in either direction.
void copy_route(const auto& from, auto& to) {
    memcpy(&to.dgid, &from.dgid, sizeof to.dgid);
    to.flow_label = from.flow_label;
    to.sgid_index = from.sgid_index;
    to.hop_limit = from.hop_limit;
    to.traffic_class = from.traffic_class;
}

void copy_address(const auto& from, auto& to) {
    to.dlid = from.dlid;
    to.sl = from.sl;
    to.src_path_bits = from.src_path_bits;
    to.static_rate = from.static_rate;
    to.is_global = from.is_global;
    to.port_num = from.port_num;
}

void copy_attributes(const auto& from, auto& to) {
    to.qp_state = static_cast<decltype(to.qp_state)>(from.qp_state);
    to.path_mtu = static_cast<decltype(to.path_mtu)>(from.path_mtu);
    to.qkey = from.qkey;
    to.rq_psn = from.rq_psn;
    to.sq_psn = from.sq_psn;
    to.dest_qp_num = from.dest_qp_num;
    to.qp_access_flags = from.qp_access_flags;
    to.pkey_index = from.pkey_index;
    to.max_rd_atomic = from.max_rd_atomic;
    to.max_dest_rd_atomic = from.max_dest_rd_atomic;
    to.min_rnr_timer = from.min_rnr_timer;
    to.port_num = from.port_num;
    to.timeout = from.timeout;
    to.retry_cnt = from.retry_cnt;
    to.rnr_retry = from.rnr_retry;
}

void copy_capacities(const auto& from, auto& to) {
    to.max_send_wr = from.max_send_wr;
    to.max_recv_wr = from.max_recv_wr;
    to.max_send_sge = from.max_send_sge;
    to.max_recv_sge = from.max_recv_sge;
    to.max_inline_data = from.max_inline_data;
}

// A real adapter has heard a doorbell long before a command that follows it.
void await_doorbells(const Command& command, uint32_t handle) {
    {
        const Guard guard;
        const auto* qp = command.find<Qp>(Kind::kQp, handle);
        if (!qp || !has_unfetched_requests(*qp)) return;
    }
    await_round();
}

}  // namespace

int create_qp(const Command& command) {
    // The two forms agree up to the extended one's mask.
    const auto request =
        command.request<ib_uverbs_ex_create_qp>(command.extended ? 0 : Command::kResponseAddress);
    const auto driver = command.driver_request<mlx5_ib_create_qp>(sizeof(ib_uverbs_create_qp));
    if (command.extended && (request.comp_mask || request.create_flags)) return EOPNOTSUPP;
    if (const int error = check_layout(driver, command.device.limits)) return error;
    ibv_qp_init_attr init{};
    copy_capacities(request, init.cap);
    init.qp_type = static_cast<ibv_qp_type>(request.qp_type);
    init.sq_sig_all = request.sq_sig_all;
    // libmlx5 has sized the WQEs, and the kernel sees only the queues.
    const ibv_qp_cap asked = init.cap;
    init.cap.max_inline_data = 0;
    const uint64_t bytes =
        (uint64_t{driver.rq_wqe_count} << driver.rq_wqe_shift) + driver.sq_wqe_count * kWqeBlock;

    block_for(options().create_qp_ms);
    const Guard guard;
    const QpParts parts{command.file.context, command.find<Object>(Kind::kPd, request.pd_handle),
                        command.find<Cq>(Kind::kCq, request.send_cq_handle),
                        command.find<Cq>(Kind::kCq, request.recv_cq_handle),
                        request.is_srq ? command.find<Srq>(Kind::kSrq, request.srq_handle) : nullptr};
    if (!parts.pd || (request.is_srq && !parts.srq)) return EINVAL;
    Qp* qp = nullptr;
    if (const int error = make_qp(parts, init, charged(bytes), qp)) return error;
    qp->handle = reinterpret_cast<void*>(request.user_handle);
    qp->attr.cap.max_inline_data = asked.max_inline_data;
    mlx5_ib_create_qp_resp driver_response{};
    driver_response.bfreg_index = add_rings(*qp, command.file, driver);

    ib_uverbs_ex_create_qp_resp response{};
    response.base.qp_handle = response.base.qpn = qp->number;
    copy_capacities(asked, response.base);
    response.response_length = command.response_length(sizeof response);
    command.respond(response);
    command.driver_respond(sizeof response.base, driver_response);
    return 0;
}

int modify_qp(const Command& command) {
    const auto request = command.request<ib_uverbs_modify_qp>();
    ibv_qp_attr attr{};
    copy_attributes(request, attr);
    copy_address(request.dest, attr.ah_attr);
    copy_route(request.dest, attr.ah_attr.grh);
    await_doorbells(command, request.qp_handle);
    const Guard guard;
    auto* qp = command.find<Qp>(Kind::kQp, request.qp_handle);
    return qp ? modify_qp(*qp, attr, static_cast<int>(request.attr_mask)) : EINVAL;
}

int query_qp(const Command& command) {
    const Guard guard;
    const auto* qp = command.find<Qp>(Kind::kQp, command.request<ib_uverbs_query_qp>().qp_handle);
    if (!qp) return EINVAL;
    ib_uverbs_query_qp_resp response{};
    copy_attributes(qp->attr, response);
    copy_address(qp->attr.ah_attr, response.dest);
    copy_route(qp->attr.ah_attr.grh, response.dest);
    copy_capacities(qp->attr.cap, response);
    response.cur_qp_state = response.qp_state;
    response.sq_sig_all = qp->signal_all;
    command.respond(response);
    return 0;
}

int destroy_qp(const Command& command) {
    const uint32_t handle = command.request<ib_uverbs_destroy_qp>().qp_handle;
    await_doorbells(command, handle);
    const Guard guard;
    auto* qp = command.find<Qp>(Kind::kQp, handle);
    if (!qp) return EINVAL;
    if (has_unfetched_requests(*qp)) report_missing_doorbell(*qp);
    if (qp->ring->shared_register >= 0) --command.file.register_users[qp->ring->shared_register];
    command.respond(ib_uverbs_destroy_qp_resp{qp->unacked});
    return remove_if_unused(*qp);
}

}  // namespace btl_rdma::sim
