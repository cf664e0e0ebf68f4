#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "btl_rdma/transport/endpoint/rc_connection.hpp"

namespace btl_rdma {

// The queues of each device in use, the buffers that they receive into, and the connections on them. It also
// says which completion queues `progress` polls.
class DeviceTable {
  public:
    using ConnectionsByNumber = std::unordered_map<std::uint32_t, RcConnection*>;

    // Sets up the best device that can be set up, and retires those before it. Sets pinned memory aside for
    // connections to come. Throws Error.
    DeviceTable(const Fabric& fabric, Memory& memory, std::uint32_t expected_peers);
    // The devices that were retired at the start, and why.
    [[nodiscard]] const std::vector<SkippedPort>& skipped() const { return skipped_; }

    // Makes a queue pair. Throws Error if the device has none to give, or memory cannot be pinned. A device
    // that turns out to be broken is retired.
    std::unique_ptr<RcConnection> create_connection(const ServiceGuard& proof, EndpointHandle& endpoint,
                                                    const ConnectionKey& key, const ConnectionEnds& ends);
    // The connection's completions must all have been polled.
    void destroy_connection(const ServiceGuard& proof, std::unique_ptr<RcConnection> connection);
    [[nodiscard]] std::size_t connection_count(const Locked& /*proof*/) const { return connection_count_; }

    // Null if no connection has used the device.
    DeviceQueues* queues(std::uint8_t device) { return devices_.at(device).queues.get(); }
    [[nodiscard]] const ConnectionsByNumber& connections(const Locked& /*proof*/, std::uint8_t device) const {
        return devices_.at(device).connections;
    }
    // Null if the device has no queue pair of that number.
    RcConnection* find(const Locked& /*proof*/, std::uint8_t device, std::uint32_t qp_number) {
        Entry& entry = devices_[device];
        if (entry.recent == nullptr || entry.recent->qp_number() != qp_number) {
            const auto found = entry.connections.find(qp_number);
            entry.recent = found == entry.connections.end() ? nullptr : found->second;
        }
        return entry.recent;
    }

    // One call of `progress` polls every queue that takes frags, and one of the others in turn.
    template <class Poll>
    [[gnu::always_inline]] void poll_some(const Poll& poll) {
        for (SharedCq* cq = polled_always_; cq != nullptr; cq = cq->next_polled) poll(*cq);
        if (SharedCq* cq = polled_in_turn_; cq != nullptr) {
            polled_in_turn_ = cq->next_polled;
            poll(*cq);
        }
    }
    // Whether the queues that `poll_some` would poll are known to be empty. The one in turn has then had its
    // turn.
    [[gnu::always_inline]] bool are_known_empty() {
        for (const SharedCq* cq = polled_always_; cq != nullptr; cq = cq->next_polled) {
            if (!cq->poller.is_known_empty()) return false;
        }
        if (polled_in_turn_ == nullptr) return true;
        if (!polled_in_turn_->poller.is_known_empty()) return false;
        polled_in_turn_ = polled_in_turn_->next_polled;
        return true;
    }
    template <class Poll>
    void poll_all(const Poll& poll) {
        for (const Entry& entry : devices_) {
            if (!entry.queues) continue;
            for (const auto& cq : entry.queues->cqs()) poll(*cq);
        }
    }
    // Visits the queues of each device that has been set up and is not retired.
    template <class Visit>
    void for_each_in_use(const Visit& visit) {
        for (const Entry& entry : devices_) {
            if (entry.queues && !entry.queues->device().is_retired) visit(*entry.queues);
        }
    }

    // Unpins the receive buffers that no queue holds.
    void trim(const ServiceGuard& proof);

  private:
    struct Entry {
        std::unique_ptr<DeviceQueues> queues;
        ConnectionsByNumber connections;
        RcConnection* recent = nullptr;
    };

    void set_up_first(const Fabric& fabric);
    DeviceQueues& queues_of(const Port& port);
    [[nodiscard]] std::size_t room_for_connections(const Fabric& fabric) const;
    void arrange_polling();

    SharedCq* polled_always_ = nullptr;   // a list
    SharedCq* polled_in_turn_ = nullptr;  // a circle
    std::uint32_t expected_peers_;
    std::size_t connection_count_ = 0;
    Memory& memory_;
    ReceivePools receive_pools_;
    CreditSlotPool credit_slots_;
    std::array<Entry, kMaxDevices> devices_;
    std::vector<SkippedPort> skipped_;
};

}  // namespace btl_rdma
