#include "btl_rdma/verbs/completion_poller.hpp"

namespace btl_rdma {

CompletionPoller::CompletionPoller(ibv_context* context, const Capabilities& capabilities, int entries,
                                   ibv_comp_channel* channel)
    : most_extended_(capabilities.polls_singly ? 1 : kBatch) {
    ibv_cq_init_attr_ex attributes{};
    attributes.cqe = static_cast<std::uint32_t>(entries);
    attributes.channel = channel;
    attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM;
    attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
    attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    extended_ = ibv_create_cq_ex(context, &attributes);
    queue_.reset(extended_ != nullptr ? ibv_cq_ex_to_cq(extended_)
                                      : checked(ibv_create_cq(context, entries, nullptr, channel, 0),
                                                "creating a completion queue"));
}

void CompletionPoller::fetch_extended() {
    do {
        ibv_wc& completion = batch_[left_++];
        completion.wr_id = extended_->wr_id;
        completion.status = extended_->status;
        completion.qp_num = ibv_wc_read_qp_num(extended_);
        completion.byte_len = completion.status == IBV_WC_SUCCESS ? ibv_wc_read_byte_len(extended_) : 0;
    } while (left_ < most_extended_ && ibv_next_poll(extended_) == 0);
    fetched_ = left_;
    ibv_end_poll(extended_);
}

}  // namespace btl_rdma
