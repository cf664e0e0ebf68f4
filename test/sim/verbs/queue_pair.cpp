// Making, querying and destroying queue pairs and shared receive queues.
#include "test/sim/core/creation.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/transitions.hpp"
#include "test/sim/verbs/handles.hpp"

namespace btl_rdma::sim {
ibv_qp* create_queue_pair(ibv_pd* pd, ibv_qp_init_attr* init, uint64_t operations) {
    block_for(options().create_qp_ms);
    return create_on<ibv_qp, QpHandle>(pd->context, [&](QpHandle& handle) {
        const QpParts parts{
            &shared(pd->context), &shared(pd), init->send_cq ? &shared(init->send_cq) : nullptr,
            init->recv_cq ? &shared(init->recv_cq) : nullptr, init->srq ? &shared(init->srq) : nullptr};
        if (const int error = make_qp(parts, *init, qp_bytes(*init, operations), handle.shared)) return error;
        handle.shared->handle = &handle;
        handle.extended_operations = operations;
        ibv_qp& visible = handle.visible.qp_base;
        visible.context = pd->context;
        visible.qp_context = init->qp_context;
        visible.pd = pd;
        visible.send_cq = init->send_cq;
        visible.recv_cq = init->recv_cq;
        visible.srq = init->srq;
        visible.qp_num = handle.shared->number;
        visible.qp_type = init->qp_type;
        return 0;
    });
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) { return create_queue_pair(pd, init, 0); }

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
    const Guard guard;
    const int error = modify_qp(shared(qp), *attr, mask);
    if (!error && (mask & IBV_QP_STATE)) qp->state = attr->qp_state;
    return report(error);
}

int ibv_query_qp(ibv_qp* visible, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
    const Guard guard;
    const Qp& qp = shared(visible);
    if (qp.device->removed) return report(EIO);
    *attr = qp.attr;
    attr->cur_qp_state = attr->qp_state;
    if (mask & IBV_QP_STATE) visible->state = attr->qp_state;
    *init = {visible->qp_context, visible->send_cq, visible->recv_cq, visible->srq,
             qp.attr.cap,         qp.type,          qp.signal_all};
    return 0;
}

int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t flags) {
    return options().in_order && flags == 0;
}
int ibv_query_ece(ibv_qp*, ibv_ece*) { return report(EOPNOTSUPP); }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return report(EOPNOTSUPP); }
int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return report(EOPNOTSUPP); }
int ibv_destroy_qp(ibv_qp* qp) { return destroy(qp); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
    const Limits& limits = device_of(pd->context).limits;
    const ibv_srq_attr& attr = init->attr;
    if (limits.srq_depth == 0) return refuse(EOPNOTSUPP);
    if (attr.max_wr == 0 || attr.max_wr > limits.srq_depth || attr.max_sge > limits.scatter)
        return refuse(EINVAL);
    return create_on<ibv_srq, SrqHandle>(pd->context, [&](SrqHandle& handle) {
        if (const int error = make_srq(shared(pd->context), shared(pd), attr, srq_bytes(attr), handle.shared))
            return error;
        handle.shared->handle = &handle;
        handle.visible.context = pd->context;
        handle.visible.srq_context = init->srq_context;
        handle.visible.pd = pd;
        return 0;
    });
}

int ibv_modify_srq(ibv_srq* visible, ibv_srq_attr* attr, int mask) {
    const Guard guard;
    Srq& srq = shared(visible);
    if (device_of(visible->context).removed) return report(EIO);
    if (mask != IBV_SRQ_LIMIT || attr->srq_limit > srq.receives.depth) return report(EINVAL);
    srq.limit = attr->srq_limit;
    return 0;
}

int ibv_query_srq(ibv_srq* visible, ibv_srq_attr* attr) {
    const Guard guard;
    const Srq& srq = shared(visible);
    if (device_of(visible->context).removed) return report(EIO);
    *attr = {srq.receives.depth, srq.receives.scatter, srq.limit};
    return 0;
}

int ibv_destroy_srq(ibv_srq* srq) { return destroy(srq); }

}  // extern "C"
}  // namespace btl_rdma::sim
