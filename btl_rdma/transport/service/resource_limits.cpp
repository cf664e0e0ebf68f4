#include "btl_rdma/transport/service/resource_limits.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace btl_rdma {
namespace {

constexpr Clock::duration kRestFromSecondaries = std::chrono::seconds(2);

// An eighth of a device's queue pairs is left to the kernel, to other programs, and to connections that are
// made before idle ones have closed.
std::size_t share_of(const Device& device, std::uint32_t processes) {
    const auto all = static_cast<std::size_t>(std::max(device.limits.max_qp, 0));
    return std::max<std::size_t>((all - all / 8) / processes, 1);
}

std::size_t connections_on(const Endpoint& endpoint, DeviceSet devices) {
    const auto is_on = [&](const RcConnection* each) {
        return (only_device(each->device_index()) & devices) != 0;
    };
    return std::ranges::count_if(endpoint.connections().secondaries(), is_on) +
           (is_on(endpoint.connections().primary()) ? 1 : 0);
}

}  // namespace

void ResourceLimits::keep_within_max_connections(const ServiceGuard& proof) {
    DeviceTable& devices = receiver_.devices();
    const std::size_t count = devices.connection_count(proof);
    const std::uint32_t most = settings_.max_connections;
    if (most != 0 && count > most) close_idle(proof, count - most);
    devices.for_each_in_use([&](const DeviceQueues& queues) {
        const std::size_t on_device = devices.connections(proof, queues.device().index).size();
        const std::size_t share = share_of(queues.device(), settings_.processes_on_host);
        if (on_device > share) close_idle(proof, on_device - share, only_device(queues.device().index));
    });
}

// A peer that is waiting must not lose to those that are always busy, so then the connections take turns.
void ResourceLimits::make_room_for_connection(const ServiceGuard& proof) {
    no_secondaries_until_ = Clock::now() + kRestFromSecondaries;
    trim_pools(proof);
    if (close_idle(proof, 1) > 0) return;
    Endpoint* oldest = nullptr;
    for (Endpoint* endpoint : endpoints_.connected(proof)) {
        if (endpoint->is_in_use() && (oldest == nullptr || endpoint->last_used() < oldest->last_used()))
            oldest = endpoint;
    }
    if (oldest != nullptr) oldest->ask_to_close(proof);
    progress_.follow_up(proof);
}

std::size_t ResourceLimits::close_idle(const ServiceGuard& proof, std::size_t connections_wanted,
                                       DeviceSet devices) {
    std::size_t closing = 0;
    std::vector<Endpoint*> idle;
    for (Endpoint* endpoint : endpoints_.connected(proof)) {
        if (endpoint->state().is_closing()) closing += connections_on(*endpoint, devices);
        if (endpoint->is_idle() && connections_on(*endpoint, devices) > 0) idle.push_back(endpoint);
    }
    while (closing < connections_wanted && !idle.empty()) {
        const auto oldest = std::ranges::min_element(idle, {}, &Endpoint::last_used);
        closing += connections_on(**oldest, devices);
        (*oldest)->ask_to_close(proof);
        idle.erase(oldest);
    }
    progress_.follow_up(proof);
    return closing;
}

void ResourceLimits::shrink_srqs(const ServiceGuard& proof, std::uint32_t seconds) {
    receiver_.devices().for_each_in_use([&](const DeviceQueues& queues) {
        const std::optional<std::uint32_t> surplus =
            queues.srq() != nullptr ? queues.srq()->on_tick(seconds) : std::nullopt;
        if (!surplus) return;
        receiver_.devices().trim(proof);
        std::uint32_t asked = 0;
        for (Endpoint* endpoint : endpoints_.connected(proof)) {
            const RcConnection& primary = *endpoint->connections().primary();
            if (asked >= *surplus || primary.device_index() != queues.device().index ||
                primary.has_private_rq())
                continue;
            endpoint->ask_for_flush(proof, ReceiveQueue::kBatch);
            asked += ReceiveQueue::kBatch;
        }
        // The padding that uses the buffers up must not make its senders look busy.
        if (asked > 0) receiver_.rings().pause_lending();
    });
}

void ResourceLimits::trim_pools(const ServiceGuard& proof) {
    send_pools_.trim();
    receiver_.devices().trim(proof);
}

bool ResourceLimits::shed_memory(const ServiceGuard& proof) {
    receiver_.rings().pause_lending();
    receiver_.devices().for_each_in_use([](const DeviceQueues& queues) {
        if (queues.srq() != nullptr) queues.srq()->shrink();
    });
    receiver_.drain_without_callbacks(proof);
    trim_pools(proof);
    bool expects_more = false;
    std::array<bool, kMaxDevices> is_flushing{};
    for (Endpoint* endpoint : endpoints_.connected(proof)) {
        // Buffers that are posted to an SRQ come back only as they complete, so one peer on each device is
        // asked to use them up.
        RcConnection& primary = *endpoint->connections().primary();
        if (endpoint->is_in_use() && !primary.has_private_rq() && primary.receives().unreserved_loans() > 0 &&
            !std::exchange(is_flushing.at(primary.device_index()), true)) {
            endpoint->ask_for_flush(proof, ReceiveQueue::kBatch);
            expects_more = true;
        }
        expects_more = shed_memory(proof, *endpoint) || expects_more;
    }
    return expects_more;
}

bool ResourceLimits::shed_memory(const ServiceGuard& proof, Endpoint& endpoint) {
    if (!endpoint.is_in_use()) return endpoint.state().is_closing();
    endpoint.take_back_loan(proof);
    endpoint.tx().reclaim();
    const bool holds_memory = (endpoint.tx().in_flight() > 0 && send_pools_.has_grown()) ||
                              endpoint.rx().loan() != RxWindow::Loan::kNone;
    // The flush also wakes a peer that is outside MPI.
    if (holds_memory) endpoint.ask_for_flush(proof, 0);
    return holds_memory;
}

}  // namespace btl_rdma
