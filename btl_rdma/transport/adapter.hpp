#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/transport/receive_queue.hpp"
#include "btl_rdma/verbs/completion_poller.hpp"
#include "btl_rdma/verbs/queue_pair_factory.hpp"

namespace btl_rdma {

class Adapter;
class Lane;

// Receives that a sender may use without hearing back. The last is kept for urgent packets.
constexpr std::uint32_t kBackedWindow = 3;   // where each needs a buffer of its own
constexpr std::uint32_t kPooledWindow = 17;  // where an empty shared queue only makes the sender retry
constexpr std::uint32_t kBusyWindow = 33;
constexpr std::uint32_t kBulkWindow = 95;  // so that large packets fill the link while credits come back

// Has room for every request of its lanes at once, since an error completes them all.
struct LaneQueue {
    CompletionPoller poller;
    Adapter& adapter;
    std::uint32_t entries;
    std::uint32_t max_lanes;
    std::uint32_t lanes = 0;
    LaneQueue* next_polled = nullptr;
};

// A lane's part in a shared receive queue.
struct SharedReceives {
    std::uint32_t window;
    std::uint16_t connection_tag;
};

// The queues that a device's lanes share.
class Adapter {
  public:
    Adapter(const Device& device, ReceivePools& buffers, std::uint32_t expected_peers);

    [[nodiscard]] const Device& device() const { return device_; }
    [[nodiscard]] int event_descriptor() const { return events_->fd; }
    [[nodiscard]] std::uint32_t send_depth() const { return send_depth_; }
    [[nodiscard]] std::uint32_t own_receive_depth() const { return own_receive_depth_; }
    // The first also takes what arrives through the shared receive queue.
    [[nodiscard]] const std::vector<std::unique_ptr<LaneQueue>>& queues() const { return queues_; }
    [[nodiscard]] const std::unordered_map<std::uint32_t, Lane*>& lanes() const { return lanes_; }
    [[nodiscard]] bool has_message_lanes() const { return message_lanes_ != 0; }
    ReceiveQueue* shared_receives() { return shared_receives_ ? &*shared_receives_ : nullptr; }

    LaneQueue& queue_with_room();
    // Posts the buffers that the shared receive queue holds for nobody in particular, unless they are there.
    // False if there is no such queue, or they cannot be pinned now.
    bool stock_shared_receives();
    [[nodiscard]] bool is_stocked() const { return is_stocked_; }
    // Nothing if the new lane needs a receive queue of its own.
    std::optional<SharedReceives> join_shared_receives();
    // After the lane's queue pair has been destroyed and its completions polled.
    void leave_shared_receives(const SharedReceives& share, bool has_broken);
    FittedQueuePair create_queue_pair(LaneQueue& queue, bool uses_shared_receives, bool carries_messages);

    void add(std::uint32_t queue_pair_number, Lane& lane, bool carries_messages);
    void remove(std::uint32_t queue_pair_number, bool carries_messages);
    Lane* find(std::uint32_t queue_pair_number) {
        if (queue_pair_number != recent_number_) look_up(queue_pair_number);
        return recent_lane_;
    }

    // Asks for an event on the next urgent packet; or, if the device cannot tell those, on any completion.
    void arm();
    [[nodiscard]] bool tells_urgent_packets() const { return !device_.capabilities.lacks_solicited_events; }
    void take_events();

  private:
    void create_shared_receives(ReceivePools& buffers, std::uint32_t expected_peers);
    LaneQueue& add_queue(std::uint32_t lanes, std::uint32_t further_entries);
    [[nodiscard]] std::uint32_t common_stock() const;
    std::uint16_t take_tag();
    void look_up(std::uint32_t queue_pair_number);

    static constexpr std::uint32_t kNoNumber = UINT32_MAX;

    std::uint32_t recent_number_ = kNoNumber;
    Lane* recent_lane_ = nullptr;
    const Device& device_;
    std::uint32_t send_depth_;
    std::uint32_t own_receive_depth_;
    std::uint32_t shared_capacity_ = 0;
    bool is_stocked_ = false;
    std::uint16_t last_tag_ = kNoConnectionTag;
    std::vector<std::uint16_t> free_tags_;
    std::uint32_t message_lanes_ = 0;
    std::unordered_map<std::uint32_t, Lane*> lanes_;
    QueuePairFactory factory_;
    CompletionChannel events_;
    std::vector<std::unique_ptr<LaneQueue>> queues_;
    std::optional<ReceiveQueue> shared_receives_;
    SharedReceiveQueue shared_queue_;
};

}  // namespace btl_rdma
