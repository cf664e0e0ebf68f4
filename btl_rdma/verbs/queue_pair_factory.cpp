#include "btl_rdma/verbs/queue_pair_factory.hpp"

#include <algorithm>
#include <array>

#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

// The first fills a 256-byte descriptor. Beyond that, a fetch by the device is no slower than the copy.
constexpr std::array<std::uint32_t, 5> kInlineSizes{208, 128, 64, 48, 0};
static_assert(kInlineSizes.front() <= mlx5::SendRing::kMostInlineBytes);

// Any other error may be a shortage that passes, or a provider's way to refuse an inline size.
bool means_unsupported(int error_number) {
    return error_number == EINVAL || error_number == EOPNOTSUPP || error_number == ENOSYS;
}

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

QpWithCaps QueuePairFactory::create(const Queues& queues) {
    QpWithCaps made = create_by_steps(queues);
    if (queues.direct_sends != nullptr) {
        made.direct =
            std::make_unique<mlx5::QueuePairRings>(made.handle.get(), queues.send_depth, blue_flames_,
                                                   *queues.direct_sends, *queues.direct_receives);
    }
    return made;
}

// What has worked before goes first, so that a shortage shows in one attempt.
QpWithCaps QueuePairFactory::create_by_steps(const Queues& queues) {
    if (const std::optional<std::size_t> step = working_step_) {
        QpWithCaps made = try_create(queues, *step);
        if (made.handle) {
            QpWithCaps better = create_best(queues, *step);
            return std::move(better.handle ? better : made);
        }
        if (const int error_number = errno; !means_unsupported(error_number))
            throw Error("creating a queue pair", error_number);
    }
    QpWithCaps made = create_best(queues, kSteps);
    if (const int error_number = errno; !made.handle) throw Error("creating a queue pair", error_number);
    return made;
}

// Tries the steps before `end_step` that are not ruled out.
QpWithCaps QueuePairFactory::create_best(const Queues& queues, std::size_t end_step) {
    std::bitset<kSteps> unsupported = unsupported_;
    QpWithCaps made;
    for (std::size_t step = 0; step < end_step && !made.handle; ++step) {
        if (unsupported[step]) continue;
        made = try_create(queues, step);
        if (made.handle) {
            working_step_ = step;
        } else {
            unsupported[step] = means_unsupported(errno);
        }
    }
    // If no step at all works for these queues, the refusals say nothing about the steps.
    if (made.handle || end_step < kSteps) unsupported_ = unsupported;
    return made;
}

QpWithCaps QueuePairFactory::try_create(const Queues& queues, std::size_t step) {
    static_assert(kSteps == 2 * kInlineSizes.size());
    const std::uint32_t inline_bytes = kInlineSizes[step / 2];
    const bool extended = step % 2 == 0;
    errno = ENOMEM;  // some providers fail without setting it
    ibv_pd* domain = lockless_domain_ ? lockless_domain_.get() : domain_;
    const auto describe = [&](auto& attributes) {
        attributes.send_cq = queues.send_completions;
        attributes.recv_cq = queues.receive_completions;
        attributes.srq = queues.shared_receives;
        attributes.cap = {queues.send_depth, queues.receive_depth, 1, queues.receive_depth > 0, inline_bytes};
        attributes.qp_type = IBV_QPT_RC;
    };
    QpWithCaps made;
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
#else
    errno = EOPNOTSUPP;
#endif
    return made;
}

}  // namespace btl_rdma
