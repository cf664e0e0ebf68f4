#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "btl_rdma/base/biased_lock.hpp"
#include "btl_rdma/fabric/data_path.hpp"
#include "btl_rdma/transport/queues/shared_receives.hpp"
#include "btl_rdma/verbs/completion_poller.hpp"
#include "btl_rdma/verbs/queue_pair_factory.hpp"

namespace btl_rdma {

// A completion queue of several queue pairs. It has room for all their requests, since an error completes
// all.
struct SharedCq {
    SharedCq(const Device& device, Memory& memory, DataPath path, std::uint32_t size,
             ibv_comp_channel* channel);

    Memory::QueueCharge charge;
    CompletionPoller poller;
    std::uint8_t device_index;
    std::uint32_t entries;
    std::uint32_t free_entries;
    std::uint32_t queue_pairs = 0;
    SharedCq* next_polled = nullptr;
};

// The queues that the connections on one device share: completion queues, their channel, and the SRQ.
class DeviceQueues {
  public:
    // One queue pair's room in a completion queue and, if it carries frags and can have that, in the SRQ.
    class Reservation {
      public:
        Reservation(DeviceQueues& queues, bool carries_frags);
        ~Reservation();
        Reservation(const Reservation&) = delete;
        Reservation& operator=(const Reservation&) = delete;

        [[nodiscard]] DeviceQueues& queues() const { return queues_; }
        [[nodiscard]] bool uses_srq() const { return uses_srq_; }
        // How many receive buffers the peer may use before any are lent to it.
        [[nodiscard]] std::uint32_t base_credits() const;
        [[nodiscard]] std::uint16_t connection_tag() const { return connection_tag_; }
        QpWithCaps create_queue_pair();

      private:
        [[nodiscard]] std::uint32_t receive_depth() const;
        [[nodiscard]] std::uint32_t cq_entries() const { return queues_.send_depth_ + receive_depth(); }

        DeviceQueues& queues_;
        bool carries_frags_;
        bool uses_srq_ = false;
        std::uint16_t connection_tag_ = kNoConnectionTag;
        SharedCq* cq_;
        Memory::QueueCharge charge_;
    };

    // They serve all ports of this one's device. Throws Error.
    DeviceQueues(const Port& port, Memory& memory, ReceivePools& buffers, std::uint32_t expected_peers);

    [[nodiscard]] const Device& device() const { return device_; }
    [[nodiscard]] const DataPathChoice& data_path() const { return data_path_; }
    [[nodiscard]] std::uint32_t send_depth() const { return send_depth_; }
    [[nodiscard]] std::uint32_t private_rq_depth() const { return private_rq_depth_; }
    // The first also takes what arrives through the SRQ.
    [[nodiscard]] const std::vector<std::unique_ptr<SharedCq>>& cqs() const { return cqs_; }
    [[nodiscard]] bool receives_frags() const { return frag_carriers_ != 0; }
    // Null if the device has none.
    [[nodiscard]] SharedReceives* srq() const { return srq_.get(); }

    // The completion channel. `arm` asks for an event on the next urgent frag, or on any completion if the
    // device lacks solicited events.
    [[nodiscard]] int event_descriptor() const { return events_->fd; }
    [[nodiscard]] bool has_solicited_events() const { return has_solicited_events_; }
    void arm(const OnServiceThread& proof);
    void take_events(const OnServiceThread& proof);

  private:
    SharedCq& add_cq(std::uint32_t least_entries);
    SharedCq& cq_with_room(std::uint32_t entries);
    std::uint16_t take_tag();

    const Device& device_;
    Memory& memory_;
    DataPathChoice data_path_;
    std::uint32_t send_depth_;
    std::uint32_t private_rq_depth_;
    bool has_solicited_events_;
    std::uint16_t last_tag_ = kNoConnectionTag;
    std::vector<std::uint16_t> free_tags_;
    std::uint32_t frag_carriers_ = 0;
    QueuePairFactory factory_;
    CompletionChannel events_;
    std::vector<std::unique_ptr<SharedCq>> cqs_;
    std::unique_ptr<SharedReceives> srq_;
};

}  // namespace btl_rdma
