#include "btl_rdma/transport/queues/device_queues.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {
namespace {

constexpr std::uint32_t kQueuePairsInFirstCq = 16;
// A larger completion queue would only walk through more of the processor's cache.
constexpr std::uint32_t kMostCqEntries = 16383;
constexpr std::uint32_t kLeastSendDepth = 8;
// What the providers' entries take at most, as far as it is known from mlx5.
constexpr std::size_t kCqEntryBytes = 64;
constexpr std::size_t kSendEntryBytes = 256;
constexpr std::size_t kReceiveEntryBytes = 32;

std::uint32_t at_most(std::uint32_t wanted, int limit) {
    return std::min(wanted, static_cast<std::uint32_t>(std::max(limit, 0)));
}

}  // namespace

SharedCq::SharedCq(const Device& device, Memory& memory, DataPath path, std::uint32_t size,
                   ibv_comp_channel* channel)
    : charge(memory, device, std::bit_ceil(size + 1) * kCqEntryBytes),
      poller(device.context.get(), device.capabilities, path, static_cast<int>(size), channel),
      device_index(device.index),
      entries(size),
      free_entries(size) {}

// If the SRQ cannot be stocked for want of pinned memory, a few connections can still have private queues.
DeviceQueues::Reservation::Reservation(DeviceQueues& queues, bool carries_frags)
    : queues_(queues),
      carries_frags_(carries_frags),
      cq_(&queues.cq_with_room(cq_entries())),
      charge_(queues.memory_, queues.device_,
              queues.send_depth_ * kSendEntryBytes + std::bit_ceil(receive_depth()) * kReceiveEntryBytes) {
    uses_srq_ = carries_frags && queues.srq_ && queues.srq_->add_peer();
    if (uses_srq_) connection_tag_ = queues.take_tag();
    ++cq_->queue_pairs;
    cq_->free_entries -= cq_entries();
    if (carries_frags) ++queues.frag_carriers_;
}

DeviceQueues::Reservation::~Reservation() {
    --cq_->queue_pairs;
    cq_->free_entries += cq_entries();
    if (carries_frags_) --queues_.frag_carriers_;
    if (uses_srq_) queues_.srq_->remove_peer();
    if (connection_tag_ != kNoConnectionTag) queues_.free_tags_.push_back(connection_tag_);
}

std::uint32_t DeviceQueues::Reservation::receive_depth() const {
    return uses_srq_ ? 0 : carries_frags_ ? queues_.private_rq_depth_ : 1;
}

std::uint32_t DeviceQueues::Reservation::base_credits() const {
    return uses_srq_ ? queues_.srq_->base_credits() : kCreditsPrivateRq;
}

QpWithCaps DeviceQueues::Reservation::create_queue_pair() {
    const CompletionPoller& sends = cq_->poller;
    const CompletionPoller& receives = uses_srq_ ? queues_.cqs_.front()->poller : sends;
    return queues_.factory_.create({sends.get(), receives.get(), uses_srq_ ? queues_.srq_->handle() : nullptr,
                                    queues_.send_depth_, receive_depth(), sends.direct(), receives.direct()});
}

DeviceQueues::DeviceQueues(const Port& port, Memory& memory, ReceivePools& buffers,
                           std::uint32_t expected_peers)
    : device_(*port.device),
      memory_(memory),
      data_path_(choose_data_path(port)),
      send_depth_(
          at_most(SendQueue::kMaxDepth, std::min(device_.limits.max_qp_wr, device_.limits.max_cqe / 4))),
      private_rq_depth_(std::min(kCreditsWithRing, send_depth_)),
      has_solicited_events_(!device_.capabilities.lacks_solicited_events),
      factory_(device_.domain.get()),
      events_(checked(ibv_create_comp_channel(device_.context.get()), "creating a completion channel")),
      srq_(SharedReceives::create(device_, memory, expected_peers)) {
    if (send_depth_ < kLeastSendDepth) throw Error("the queues of " + device_.name + " are too short");
    check(fcntl(events_->fd, F_SETFL, O_NONBLOCK), "setting up a completion channel");
    const std::uint32_t for_srq = srq_ ? srq_->capacity() : 0;
    SharedCq& first = add_cq(for_srq + kQueuePairsInFirstCq * send_depth_);
    first.free_entries -= for_srq;
    if (srq_) srq_->attach(first.poller, buffers, device_.index);
}

// Providers add one entry and round up to a power of two, so the queue gets all that is paid for.
SharedCq& DeviceQueues::add_cq(std::uint32_t least_entries) {
    const std::uint32_t entries = at_most(std::bit_ceil(least_entries + 1) - 1, device_.limits.max_cqe);
    auto cq = std::make_unique<SharedCq>(device_, memory_, data_path_.path, entries, events_.get());
    // Some providers refuse to tell urgent completions from the rest.
    if (has_solicited_events_ && cq->poller.arm(true) != 0) has_solicited_events_ = false;
    if (!has_solicited_events_) check(cq->poller.arm(false), "arming a completion queue");
    return *cqs_.emplace_back(std::move(cq));
}

SharedCq& DeviceQueues::cq_with_room(std::uint32_t entries) {
    for (const auto& cq : cqs_) {
        if (cq->free_entries >= entries) return *cq;
    }
    // Under a low locked-memory limit, a queue that is mostly empty would take the room of buffers.
    const std::size_t affordable = std::max<std::size_t>(memory_.budget() / 32 / kCqEntryBytes, entries);
    return add_cq(std::min<std::size_t>({2 * std::size_t{cqs_.back()->entries}, kMostCqEntries, affordable}));
}

std::uint16_t DeviceQueues::take_tag() {
    if (!free_tags_.empty()) {
        const std::uint16_t tag = free_tags_.back();
        free_tags_.pop_back();
        return tag;
    }
    return last_tag_ == UINT16_MAX ? kNoConnectionTag : ++last_tag_;
}

void DeviceQueues::arm(const OnServiceThread& /*proof*/) {
    for (const auto& cq : cqs_) cq->poller.arm(has_solicited_events_);
}

void DeviceQueues::take_events(const OnServiceThread& /*proof*/) {
    while (CompletionPoller::take_event(events_.get())) continue;
}

}  // namespace btl_rdma
