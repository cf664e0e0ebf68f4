#include "btl_rdma/verbs/completion_poller.hpp"

namespace btl_rdma {

CompletionPoller::CompletionPoller(ibv_context* context, const Capabilities& capabilities, DataPath path,
                                   int entries, ibv_comp_channel* channel)
    : most_extended_(capabilities.polls_singly ? 1 : kBatch) {
    ibv_cq_init_attr_ex attributes{};
    attributes.cqe = static_cast<std::uint32_t>(entries);
    attributes.cq_context = this;
    attributes.channel = channel;
    attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM;
    attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
    attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    extended_ = ibv_create_cq_ex(context, &attributes);
    queue_.reset(extended_ != nullptr ? ibv_cq_ex_to_cq(extended_)
                                      : checked(ibv_create_cq(context, entries, this, channel, 0),
                                                "creating a completion queue"));
    if (path == DataPath::kDirect) direct_ = std::make_unique<mlx5::CompletionRing>(mlx5::layout_of(get()));
}

bool CompletionPoller::fetch() {
    std::array<ibv_wc, kBatch> found;
    const int count = ibv_poll_cq(queue_.get(), kBatch, found.data());
    if (count <= 0) return false;
    for (int i = 0; i < count; ++i)
        batch_[i] = {found[i].wr_id, found[i].status, found[i].qp_num, found[i].byte_len};
    left_ = fetched_ = count;
    return true;
}

void CompletionPoller::fetch_extended() {
    do {
        const ibv_wc_status status = extended_->status;
        batch_[left_++] = {extended_->wr_id, status, ibv_wc_read_qp_num(extended_),
                           status == IBV_WC_SUCCESS ? ibv_wc_read_byte_len(extended_) : 0};
    } while (left_ < most_extended_ && ibv_next_poll(extended_) == 0);
    fetched_ = left_;
    ibv_end_poll(extended_);
}

int CompletionPoller::arm(bool only_solicited) {
    if (!direct_) return ibv_req_notify_cq(get(), only_solicited ? 1 : 0);
    direct_->arm(only_solicited);
    return 0;
}

bool CompletionPoller::take_event(ibv_comp_channel* channel) {
    ibv_cq* queue = nullptr;
    void* poller = nullptr;
    if (ibv_get_cq_event(channel, &queue, &poller) != 0) return false;
    if (mlx5::CompletionRing* direct = static_cast<CompletionPoller*>(poller)->direct()) direct->note_event();
    ibv_ack_cq_events(queue, 1);
    return true;
}

}  // namespace btl_rdma
