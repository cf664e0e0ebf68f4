// The extended work-request and completion interfaces, and thread domains, on top of the plain ones.
#include "test/sim/verbs/handles.hpp"

namespace btl_rdma::sim {
namespace {

std::vector<Draft>& drafts_of(ibv_qp_ex* qp) { return handle_of(&qp->qp_base).drafts; }

ibv_send_wr& draft(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
    // The flag that asks for an operation has the position of its opcode.
    if (!(handle_of(&qp->qp_base).extended_operations >> opcode & 1)) {
        broken(Rule::kOpcode, "QP %#x was not created for opcode %d", qp->qp_base.qp_num, opcode);
    }
    ibv_send_wr& wr = drafts_of(qp).emplace_back().wr;
    drafts_of(qp).back().flags_at_start = qp->wr_flags;
    wr.wr_id = qp->wr_id;
    wr.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
    wr.opcode = opcode;
    return wr;
}

void set_inline(ibv_qp_ex* qp, size_t count, const ibv_data_buf* list) {
    Draft& last = drafts_of(qp).back();
    for (const ibv_data_buf& part : std::span(list, count)) {
        const auto* bytes = static_cast<const char*>(part.addr);
        last.inline_bytes.insert(last.inline_bytes.end(), bytes, bytes + part.length);
    }
    last.wr.send_flags |= IBV_SEND_INLINE;
    last.gather = {{reinterpret_cast<uint64_t>(last.inline_bytes.data()),
                    static_cast<uint32_t>(last.inline_bytes.size()), 0}};
}

// Such a provider writes one header, the last request's, and takes even the inline bit from the flags.
int check_late_flags(const ibv_qp_ex& qp, std::span<const Draft> drafts) {
    const uint32_t number = qp.qp_base.qp_num;
    if (drafts.size() > 1) {
        return broken(Rule::kLateFlags, "QP %#x: of %zu requests in a batch, only the last gets a header",
                      number, drafts.size());
    }
    for (const Draft& only : drafts) {
        if (qp.wr_flags != only.flags_at_start) {
            return broken(Rule::kLateFlags, "QP %#x: wr_flags went from %#x to %#x before ibv_wr_complete",
                          number, only.flags_at_start, qp.wr_flags);
        }
        if ((qp.wr_flags ^ only.wr.send_flags) & IBV_SEND_INLINE) {
            return broken(Rule::kLateFlags, "QP %#x: IBV_SEND_INLINE does not match how the data was set",
                          number);
        }
    }
    return 0;
}

int post_drafts(ibv_qp_ex* qp) {
    const std::vector<Draft> drafts = std::move(drafts_of(qp));
    if (device_of(qp->qp_base.context).has(kLateFlags)) {
        if (const int error = check_late_flags(*qp, drafts)) return error;
    }
    std::vector<ibv_send_wr> chain(drafts.size());
    for (size_t i = 0; i < drafts.size(); ++i) {
        chain[i] = drafts[i].wr;
        chain[i].sg_list = const_cast<ibv_sge*>(drafts[i].gather.data());
        chain[i].num_sge = static_cast<int>(drafts[i].gather.size());
        chain[i].next = i + 1 < chain.size() ? &chain[i + 1] : nullptr;
    }
    ibv_send_wr* bad = nullptr;
    return chain.empty() ? 0 : post_send(&qp->qp_base, chain.data(), &bad);
}

void add_builders(ibv_qp_ex& ex) {
    ex.wr_start = ex.wr_abort = [](ibv_qp_ex* qp) { drafts_of(qp).clear(); };
    ex.wr_complete = post_drafts;
    ex.wr_send = [](ibv_qp_ex* qp) { draft(qp, IBV_WR_SEND); };
    ex.wr_send_imm = [](ibv_qp_ex* qp, __be32 value) { draft(qp, IBV_WR_SEND_WITH_IMM).imm_data = value; };
    ex.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t at) {
        draft(qp, IBV_WR_RDMA_READ).wr.rdma = {at, key};
    };
    ex.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t at) {
        draft(qp, IBV_WR_RDMA_WRITE).wr.rdma = {at, key};
    };
    ex.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t at, __be32 value) {
        ibv_send_wr& wr = draft(qp, IBV_WR_RDMA_WRITE_WITH_IMM);
        wr.wr.rdma = {at, key};
        wr.imm_data = value;
    };
    ex.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t key, uint64_t at, uint64_t add) {
        draft(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {at, add, 0, key};
    };
    ex.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t key, uint64_t at, uint64_t compare, uint64_t swap) {
        draft(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {at, compare, swap, key};
    };
    ex.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t number, uint32_t key) {
        drafts_of(qp).back().wr.wr.ud = {ah, number, key};
    };
    ex.wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t at, uint32_t length) {
        drafts_of(qp).back().gather = {{at, length, key}};
    };
    ex.wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
        drafts_of(qp).back().gather.assign(list, list + count);
    };
    ex.wr_set_inline_data_list = set_inline;
    ex.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t length) {
        const ibv_data_buf part{data, length};
        set_inline(qp, 1, &part);
    };
}

ibv_qp* create_qp(ibv_context*, ibv_qp_init_attr_ex* init) {
    constexpr uint64_t kOperations = (IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD << 1) - 1;
    if (init->comp_mask != (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) return refuse(EOPNOTSUPP);
    if (init->send_ops_flags & ~kOperations) return refuse(EOPNOTSUPP);
    ibv_qp* qp = create_queue_pair(init->pd, reinterpret_cast<ibv_qp_init_attr*>(init), init->send_ops_flags);
    if (!qp) return nullptr;
    add_builders(handle_of(qp).visible);
    return qp;
}

ibv_wc& current(ibv_cq_ex* cq) { return handle_of(ibv_cq_ex_to_cq(cq)).current; }

int next_completion(ibv_cq_ex* cq) {
    const int count = poll_cq(ibv_cq_ex_to_cq(cq), 1, &current(cq));
    if (count != 1) return count == 0 ? ENOENT : -count;
    cq->status = current(cq).status;
    cq->wr_id = current(cq).wr_id;
    return 0;
}

ibv_cq_ex* create_cq(ibv_context* context, ibv_cq_init_attr_ex* init) {
    if (init->wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) return refuse(EOPNOTSUPP);
    ibv_cq* plain = ibv_create_cq(context, static_cast<int>(init->cqe), init->cq_context, init->channel,
                                  static_cast<int>(init->comp_vector));
    if (!plain) return nullptr;
    ibv_cq_ex& ex = handle_of(plain).visible;
    ex.start_poll = [](ibv_cq_ex* cq, ibv_poll_cq_attr*) { return next_completion(cq); };
    ex.next_poll = next_completion;
    ex.end_poll = [](ibv_cq_ex*) {};
    ex.read_opcode = [](ibv_cq_ex* cq) { return current(cq).opcode; };
    ex.read_vendor_err = [](ibv_cq_ex* cq) { return current(cq).vendor_err; };
    ex.read_wc_flags = [](ibv_cq_ex* cq) { return current(cq).wc_flags; };
    // As with real providers, a field that was not asked for has no reader.
    const auto asked = [init](uint64_t field) { return (init->wc_flags & field) != 0; };
    if (asked(IBV_WC_EX_WITH_BYTE_LEN)) ex.read_byte_len = [](ibv_cq_ex* cq) { return current(cq).byte_len; };
    if (asked(IBV_WC_EX_WITH_IMM)) ex.read_imm_data = [](ibv_cq_ex* cq) { return current(cq).imm_data; };
    if (asked(IBV_WC_EX_WITH_QP_NUM)) ex.read_qp_num = [](ibv_cq_ex* cq) { return current(cq).qp_num; };
    if (asked(IBV_WC_EX_WITH_SRC_QP)) ex.read_src_qp = [](ibv_cq_ex* cq) { return current(cq).src_qp; };
    if (asked(IBV_WC_EX_WITH_SLID)) ex.read_slid = [](ibv_cq_ex* cq) { return uint32_t{current(cq).slid}; };
    if (asked(IBV_WC_EX_WITH_SL)) ex.read_sl = [](ibv_cq_ex* cq) { return current(cq).sl; };
    if (asked(IBV_WC_EX_WITH_DLID_PATH_BITS)) {
        ex.read_dlid_path_bits = [](ibv_cq_ex* cq) { return current(cq).dlid_path_bits; };
    }
    return &ex;
}

ibv_pd* allocate_parent_domain(ibv_context*, ibv_parent_domain_init_attr* init) {
    if (!init->pd || init->comp_mask) return refuse(init->pd ? EOPNOTSUPP : EINVAL);
    return create<ibv_pd, PdHandle>([&](PdHandle& handle) {
        handle = {*init->pd, &shared(init->pd), true};
        ++handle.shared->users;
        return 0;
    });
}

}  // namespace

void add_extended_verbs(const Device& device, verbs_context& context) {
    if (device.has(kExtendedQp)) context.create_qp_ex = create_qp;
    if (device.has(kExtendedCq)) context.create_cq_ex = create_cq;
    if (!device.has(kThreadDomains)) return;
    context.alloc_parent_domain = allocate_parent_domain;
    context.alloc_td = [](ibv_context* owner, ibv_td_init_attr*) { return new ibv_td{owner}; };
    context.dealloc_td = [](ibv_td* domain) {
        delete domain;
        return 0;
    };
}

extern "C" ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
    return handle_of(qp).extended_operations ? &handle_of(qp).visible : nullptr;
}

}  // namespace btl_rdma::sim
