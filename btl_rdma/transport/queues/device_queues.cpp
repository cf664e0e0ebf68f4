#include "btl_rdma/transport/queues/device_queues.hpp"

#include <fcntl.h>

#include <algorithm>

#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/transport/queues/ring_table.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {
namespace {

using Stock = ReceiveQueue::Stock;

constexpr std::uint32_t kQueuePairsInFirstCq = 16;
constexpr std::uint32_t kMostQueuePairsInACq = 320;
constexpr std::uint32_t kPooledBuffers = 48;
constexpr std::uint32_t kLeastSendDepth = 8;

std::uint32_t at_most(std::uint32_t wanted, int limit) {
    return std::min(wanted, static_cast<std::uint32_t>(std::max(limit, 0)));
}

}  // namespace

// If the SRQ cannot be stocked for want of pinned memory, a few connections can still have private queues.
DeviceQueues::Reservation::Reservation(DeviceQueues& queues, bool carries_frags)
    : queues_(queues),
      cq_(queues.cq_with_room()),
      carries_frags_(carries_frags),
      uses_srq_(carries_frags && queues.stock_srq() &&
                (queues.stock_for_each_peer() == 0 ||
                 queues.srq()->reserve(Stock::kBasic, queues.stock_for_each_peer()))),
      connection_tag_(uses_srq_ ? queues.take_tag() : kNoConnectionTag) {
    ++cq_.queue_pairs;
    if (carries_frags) ++queues.frag_carriers_;
}

DeviceQueues::Reservation::~Reservation() {
    --cq_.queue_pairs;
    if (carries_frags_) --queues_.frag_carriers_;
    if (uses_srq_) queues_.srq()->unreserve(Stock::kBasic, queues_.stock_for_each_peer());
    if (connection_tag_ != kNoConnectionTag) queues_.free_tags_.push_back(connection_tag_);
}

std::uint32_t DeviceQueues::Reservation::base_credits() const {
    return uses_srq_ && queues_.device_.capabilities.has_rnr_retry ? kCreditsSrq : kCreditsPrivateRq;
}

QpWithCaps DeviceQueues::Reservation::create_queue_pair() {
    ibv_cq* const cq = cq_.poller.get();
    const std::uint32_t send_depth = queues_.send_depth_;
    if (uses_srq_)
        return queues_.factory_.create(
            {cq, queues_.cqs_.front()->poller.get(), queues_.srq_handle_.get(), send_depth, 0});
    return queues_.factory_.create(
        {cq, cq, nullptr, send_depth, carries_frags_ ? queues_.private_rq_depth_ : 1});
}

DeviceQueues::DeviceQueues(const Device& device, ReceivePools& buffers, std::uint32_t expected_peers)
    : device_(device),
      send_depth_(
          at_most(SendQueue::kMaxDepth, std::min(device.limits.max_qp_wr, device.limits.max_cqe / 4))),
      private_rq_depth_(std::min(kCreditsWithRing, send_depth_)),
      factory_(device.domain.get()),
      events_(checked(ibv_create_comp_channel(device.context.get()), "creating a completion channel")) {
    if (send_depth_ < kLeastSendDepth) throw Error("the queues of " + device.name + " are too short");
    check(fcntl(events_->fd, F_SETFL, O_NONBLOCK), "setting up a completion channel");
    create_srq(buffers, expected_peers);
    add_cq(kQueuePairsInFirstCq, srq_capacity_);
}

// Where a send that finds no buffer is retried, all peers draw on one stock. Elsewhere that would end the
// connection, so each credit has a buffer behind it.
std::uint32_t DeviceQueues::common_stock() const {
    return ReceiveQueue::kBatch + (device_.capabilities.has_rnr_retry ? kPooledBuffers : 0);
}

std::uint32_t DeviceQueues::stock_for_each_peer() const {
    return device_.capabilities.has_rnr_retry ? 0 : kCreditsPrivateRq;
}

void DeviceQueues::create_srq(ReceivePools& buffers, std::uint32_t expected_peers) {
    const std::uint32_t for_peers = stock_for_each_peer() * std::min(expected_peers, 1U << 16);
    const std::uint32_t wanted = for_peers + 2 * RingTable::kCapacity * (kCreditsWithRing - 1) - 1;
    const std::uint32_t capacity =
        at_most(wanted, std::min(device_.limits.max_srq_wr, device_.limits.max_cqe / 2));
    if (device_.limits.max_srq <= 0 || capacity < common_stock() + kCreditsWithRing) return;

    ibv_srq_init_attr attributes{};
    attributes.attr.max_wr = capacity;
    attributes.attr.max_sge = 1;
    srq_handle_.reset(ibv_create_srq(device_.domain.get(), &attributes));
    if (!srq_handle_) return;
    srq_.emplace(buffers, device_.index, srq_handle_.get(), capacity);
    srq_capacity_ = capacity;
}

bool DeviceQueues::stock_srq() {
    if (srq_ && !is_srq_stocked_) is_srq_stocked_ = srq_->reserve(Stock::kBasic, common_stock());
    return is_srq_stocked_;
}

SharedCq& DeviceQueues::add_cq(std::uint32_t queue_pairs, std::uint32_t further_entries) {
    const std::uint32_t for_each = send_depth_ + private_rq_depth_;
    queue_pairs = std::min(queue_pairs,
                           (static_cast<std::uint32_t>(device_.limits.max_cqe) - further_entries) / for_each);
    const std::uint32_t entries = queue_pairs * for_each + further_entries;
    CompletionPoller poller(device_.context.get(), static_cast<int>(entries), events_.get());
    check(request_event(poller.get()), "arming a completion queue");
    return *cqs_.emplace_back(new SharedCq{std::move(poller), device_.index, entries, queue_pairs});
}

SharedCq& DeviceQueues::cq_with_room() {
    for (const auto& cq : cqs_) {
        if (cq->queue_pairs < cq->max_queue_pairs) return *cq;
    }
    return add_cq(std::min(4 * cqs_.back()->max_queue_pairs, kMostQueuePairsInACq), 0);
}

std::uint16_t DeviceQueues::take_tag() {
    if (!free_tags_.empty()) {
        const std::uint16_t tag = free_tags_.back();
        free_tags_.pop_back();
        return tag;
    }
    return last_tag_ == UINT16_MAX ? kNoConnectionTag : ++last_tag_;
}

int DeviceQueues::request_event(ibv_cq* cq) const {
    return ibv_req_notify_cq(cq, device_.capabilities.lacks_solicited_events ? 0 : 1);
}

void DeviceQueues::arm(const OnServiceThread& /*proof*/) {
    for (const auto& cq : cqs_) request_event(cq->poller.get());
}

void DeviceQueues::take_events(const OnServiceThread& /*proof*/) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    while (ibv_get_cq_event(events_.get(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
}

}  // namespace btl_rdma
