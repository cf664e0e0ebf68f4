#include "tools/check/check_qp.hpp"

#include <algorithm>
#include <cstring>

#include "btl_rdma/memory/lock_limit.hpp"
#include "connect/queue_pair_setup.hpp"

namespace btl_rdma::tools {

Region::Region(const Port& port, std::size_t words) : words_(words) {
    const std::size_t limit = raise_lock_limit(), bytes = 8 * words;
    registration_.reset(
        ibv_reg_mr(port.device->domain.get(), words_.data(), bytes,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    if (registration_) return;
    if (limit == kUnlimited) throw Error("pinning " + describe_bytes(bytes), errno);
    throw Error("cannot pin a further " + describe_bytes(bytes) + " under the locked-memory limit of " +
                describe_bytes(limit) + ". " + kHowToRaiseLockLimit);
}

CheckQp::CheckQp(const Port& port, const QueueShape& shape)
    : port_(port),
      completions_(checked(ibv_create_cq(port.device->context.get(),
                                         static_cast<int>(shape.sends + shape.receives), nullptr, nullptr, 0),
                           "creating a completion queue")) {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = completions_.get();
    attributes.cap = {shape.sends, shape.receives, shape.segments, 1, 0};
    attributes.qp_type = shape.type;
    queue_pair_.reset(checked(ibv_create_qp(port.device->domain.get(), &attributes),
                              std::string("creating ") + (shape.type == IBV_QPT_UC ? "a uc" : "an rc") +
                                  " queue pair on " + port.name()));
}

Destination CheckQp::destination(std::size_t address) const {
    return {queue_pair_->qp_num,
            port_.kind == PortKind::kRoce ? port_.addresses.at(address).bytes : port_.gid, port_.lid,
            port_.mtu, port_.device->read_depth()};
}

void CheckQp::connect_by_hand(const Destination& peer, std::size_t address, bool has_global_route,
                              const ConnectSettings& settings) {
    const bool is_reliable = queue_pair_->qp_type == IBV_QPT_RC, is_roce = port_.kind == PortKind::kRoce;
    ibv_qp_attr attributes{};
    const auto move = [&](ibv_qp_state state, int mask, int mask_if_reliable) {
        attributes.qp_state = state;
        mask |= IBV_QP_STATE | (is_reliable ? mask_if_reliable : 0);
        // On RoCE the kernel asks once for the peer's MAC address, and a lossy link may drop that.
        int result = ETIMEDOUT;
        for (int tries = 0; result == ETIMEDOUT && tries < 5; ++tries)
            result = ibv_modify_qp(queue_pair(), &attributes, mask);
        check(result, "connecting a queue pair on " + port_.name());
    };
    attributes.port_num = attributes.ah_attr.port_num = port_.number;
    attributes.pkey_index = port_.pkey_index;
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | (is_reliable ? IBV_ACCESS_REMOTE_READ : 0);
    move(IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS, 0);

    attributes.path_mtu = std::min(port_.mtu, peer.mtu);
    attributes.dest_qp_num = peer.queue_pair;
    attributes.ah_attr.dlid = peer.lid;
    attributes.ah_attr.sl = settings.service_level;
    attributes.ah_attr.is_global = has_global_route || is_roce || port_.requires_grh ? 1 : 0;
    ibv_global_route& route = attributes.ah_attr.grh;
    std::memcpy(route.dgid.raw, peer.gid.data(), peer.gid.size());
    route.sgid_index = is_roce ? port_.bindings.at(address).gid_index : port_.gid_index;
    route.hop_limit = 64;
    route.traffic_class = settings.traffic_class;
    const std::uint8_t read_depth = std::min(peer.read_depth, port_.device->read_depth());
    attributes.max_dest_rd_atomic = attributes.max_rd_atomic = is_reliable ? read_depth : 0;
    attributes.min_rnr_timer = 12;
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    attributes.timeout = settings.ack_timeout;
    attributes.retry_cnt = settings.retry_count;
    attributes.rnr_retry = cpc::kRetryForEver;
    move(IBV_QPS_RTS, IBV_QP_SQ_PSN,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void CheckQp::stop() noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(queue_pair(), &attributes, IBV_QP_STATE);
}

void CheckQp::post(ibv_send_wr request, std::span<ibv_sge> entries) {
    request.sg_list = entries.data();
    request.num_sge = static_cast<int>(entries.size());
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(queue_pair(), &request, &refused), "posting a work request");
}

void CheckQp::post_receive(std::uint64_t id, ibv_sge entry) {
    ibv_recv_wr request{id, nullptr, &entry, 1};
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_recv(queue_pair(), &request, &refused), "posting a receive");
}

bool CheckQp::poll(ibv_wc& completion) {
    const int count = ibv_poll_cq(completions_.get(), 1, &completion);
    if (count < 0) throw Error("the completion queue failed");
    if (count > 0 && completion.status != IBV_WC_SUCCESS) {
        throw Error("completion status " + std::to_string(completion.status) + ", " +
                    ibv_wc_status_str(completion.status));
    }
    return count > 0;
}

}  // namespace btl_rdma::tools
