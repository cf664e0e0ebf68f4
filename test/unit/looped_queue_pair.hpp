// Queue pairs that are connected to themselves on the ConnectX model, and whose queues a test may look into.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "btl_rdma/fabric/data_path.hpp"
#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/verbs/receive_poster.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {

// The first port, and one pinned buffer that holds a source, a target and four inboxes.
class LoopDevice {
  public:
    static constexpr std::uint32_t kLongest = 1024;
    static constexpr unsigned kAccess =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

    [[nodiscard]] const Port& port() const { return fabric_.ports.at(0); }
    [[nodiscard]] ibv_pd* domain() const { return port().device->domain.get(); }
    [[nodiscard]] LocalSpan source(std::uint32_t length) const {
        return {bytes_.data(), length, region_->lkey};
    }
    [[nodiscard]] RemoteAddress target() const {
        return {reinterpret_cast<std::uintptr_t>(&bytes_[kLongest]), region_->rkey};
    }
    [[nodiscard]] std::uint64_t target_word() const {
        return *reinterpret_cast<std::uint64_t*>(target().address);
    }
    [[nodiscard]] LocalSpan inbox(std::size_t index) const {
        return {&bytes_.at((2 + index) * kLongest), kLongest, region_->lkey};
    }
    [[nodiscard]] const std::vector<std::uint8_t>& contents() const { return bytes_; }
    void scramble(std::uint32_t seed) {
        for (std::uint8_t& byte : bytes_) byte = (seed = seed * 1664525 + 1013904223) >> 24;
    }

  private:
    Fabric fabric_ = discover({});
    std::vector<std::uint8_t> bytes_ = std::vector<std::uint8_t>(std::size_t{6} * kLongest);
    MemoryRegion region_{checked(ibv_reg_mr(domain(), bytes_.data(), bytes_.size(), kAccess), "pinning")};
};

enum class Receives : bool { kShared, kPrivate };
// A completion's id, status and, for a receive, length.
using Found = std::tuple<std::uint64_t, ibv_wc_status, std::uint32_t>;

class LoopedQueuePair {
  public:
    static constexpr std::uint32_t kDepth = 32;
    static constexpr std::uint64_t kSendId = 0x7100;

    LoopedQueuePair(const LoopDevice& device, DataPath path, Receives kind)
        : completions(device.domain()->context, {}, path, 63, nullptr),
          srq(kind == Receives::kShared ? make_srq(device.domain()) : nullptr),
          factory(device.domain()),
          queue_pair(factory.create({completions.get(), completions.get(), srq.get(), kDepth, srq ? 0U : 4U,
                                     completions.direct(), completions.direct()})),
          sends(queue_pair, kDepth, kSendId),
          receives(srq ? ReceivePoster(srq.get(), completions.direct()) : ReceivePoster(queue_pair)) {
        connect_to_itself(queue_pair.handle.get(), loopback_of(device.port()), LoopDevice::kAccess);
    }

    void post_receive(std::uint64_t id, const LocalSpan& span) {
        const ReceiveBuffer buffer{id, const_cast<void*>(span.address), span.length, span.lkey};
        ASSERT_EQ(receives.post({&buffer, 1}), 1U);
    }
    void stop() const {
        ibv_qp_attr attributes{};
        attributes.qp_state = IBV_QPS_ERR;
        ASSERT_EQ(ibv_modify_qp(queue_pair.handle.get(), &attributes, IBV_QP_STATE), 0);
    }
    [[nodiscard]] std::uint16_t send_record() const {
        return be16toh(mlx5::layout_of(queue_pair.handle.get()).record->send_blocks);
    }

    // The next CQEs, once the adapter has done all its work.
    [[nodiscard]] std::vector<mlx5::Cqe*> unread_cqes(std::uint32_t count) const {
        settle();
        const mlx5::CqLayout layout = mlx5::layout_of(completions.get());
        std::vector<mlx5::Cqe*> cqes;
        for (std::uint32_t i = 0; i < count; ++i) {
            const std::size_t index = (be32toh(layout.record->consumed) + i) % layout.entry_count;
            cqes.push_back(reinterpret_cast<mlx5::Cqe*>(layout.entries + (index + 1) * layout.entry_bytes) -
                           1);
        }
        return cqes;
    }
    // All completions, once the adapter has done all its work. Sends and receives may come in either order.
    std::vector<Found> drain() {
        settle();
        std::vector<Found> found;
        for (Completion completion{}; completions.poll(completion);) {
            EXPECT_EQ(completion.qp_number, queue_pair.handle->qp_num);
            const bool is_send = (completion.id & ~SendQueue::kOwnIdBits) == kSendId;
            found.emplace_back(completion.id, completion.status, is_send ? 0 : completion.bytes);
            if (is_send) sends.note_completed(completion.id);
        }
        while (sends.take_completed()) continue;
        std::ranges::sort(found);
        return found;
    }

    CompletionPoller completions;
    SharedReceiveQueue srq;
    QueuePairFactory factory;
    QpWithCaps queue_pair;
    SendQueue sends;
    ReceivePoster receives;

  private:
    static ibv_srq* make_srq(ibv_pd* domain) {
        ibv_srq_init_attr shape{};
        shape.attr.max_wr = 7;
        shape.attr.max_sge = 1;
        return checked(ibv_create_srq(domain, &shape), "creating an SRQ");
    }
    static void settle() {
        static auto* const function =
            reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "btl_rdma_sim_settle"));
        ASSERT_NE(function, nullptr);
        function();
    }
};

}  // namespace btl_rdma
