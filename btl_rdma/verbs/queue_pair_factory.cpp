#include "btl_rdma/verbs/queue_pair_factory.hpp"

#include <algorithm>
#include <array>

#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

// The first fills a 256-byte descriptor. Beyond that, a fetch by the device is no slower than the copy.
constexpr std::array<std::uint32_t, 5> kInlineSizes{208, 128, 64, 48, 0};

}  // namespace

void free_thread_domain(ibv_td* domain) { ibv_dealloc_td(domain); }

QueuePairFactory::QueuePairFactory(ibv_pd* domain) : domain_(domain) {
    ibv_td_init_attr no_options{};
    thread_domain_.reset(ibv_alloc_td(domain->context, &no_options));
    if (!thread_domain_) return;
    ibv_parent_domain_init_attr parent{};
    parent.pd = domain;
    parent.td = thread_domain_.get();
    lockless_domain_.reset(ibv_alloc_parent_domain(domain->context, &parent));
}

FittedQueuePair QueuePairFactory::create(const Queues& queues) {
    for (const std::uint32_t inline_bytes : kInlineSizes) {
        if (inline_bytes > inline_bytes_) continue;
        for (const bool extended : {true, false}) {
            if (extended && !extended_) continue;
            FittedQueuePair made = try_create(queues, inline_bytes, extended);
            if (!made.handle) continue;
            inline_bytes_ = inline_bytes;
            extended_ = extended;
            return made;
        }
    }
    throw Error("creating a queue pair", errno);
}

FittedQueuePair QueuePairFactory::try_create(const Queues& queues, std::uint32_t inline_bytes,
                                             bool extended) {
    ibv_pd* domain = lockless_domain_ ? lockless_domain_.get() : domain_;
    const auto describe = [&](auto& attributes) {
        attributes.send_cq = queues.send_completions;
        attributes.recv_cq = queues.receive_completions;
        attributes.srq = queues.shared_receives;
        attributes.cap = {queues.send_depth, queues.receive_depth, 1, queues.receive_depth > 0, inline_bytes};
        attributes.qp_type = IBV_QPT_RC;
    };
    FittedQueuePair made;
    if (!extended) {
        ibv_qp_init_attr attributes{};
        describe(attributes);
        made.handle.reset(ibv_create_qp(domain, &attributes));
        made.inline_bytes = std::min(attributes.cap.max_inline_data, kInlineSizes.front());
        return made;
    }
#if BTL_RDMA_HAVE_WR_API
    ibv_qp_init_attr_ex attributes{};
    describe(attributes);
    attributes.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.pd = domain;
    attributes.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ;
    made.handle.reset(ibv_create_qp_ex(domain->context, &attributes));
    if (made.handle) made.extended = ibv_qp_to_qp_ex(made.handle.get());
    made.inline_bytes = std::min(attributes.cap.max_inline_data, kInlineSizes.front());
#endif
    return made;
}

}  // namespace btl_rdma
