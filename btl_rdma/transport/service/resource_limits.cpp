#include "btl_rdma/transport/service/resource_limits.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace btl_rdma {
namespace {

constexpr Clock::duration kRestFromSecondaries = std::chrono::seconds(2);

}  // namespace

void ResourceLimits::keep_within_max_connections(const ServiceGuard& proof) {
    const std::size_t count = receiver_.devices().connection_count(proof);
    if (max_connections_ != 0 && count > max_connections_) close_idle(proof, count - max_connections_);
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

std::size_t ResourceLimits::close_idle(const ServiceGuard& proof, std::size_t connections_wanted) {
    std::size_t closing = 0;
    std::vector<Endpoint*> idle;
    for (Endpoint* endpoint : endpoints_.connected(proof)) {
        if (endpoint->state().is_closing()) closing += endpoint->connections().size();
        if (endpoint->is_idle()) idle.push_back(endpoint);
    }
    while (closing < connections_wanted && !idle.empty()) {
        const auto oldest = std::ranges::min_element(idle, {}, &Endpoint::last_used);
        closing += (*oldest)->connections().size();
        (*oldest)->ask_to_close(proof);
        idle.erase(oldest);
    }
    progress_.follow_up(proof);
    return closing;
}

void ResourceLimits::trim_pools(const ServiceGuard& proof) {
    send_pools_.trim();
    receiver_.devices().trim(proof);
}

bool ResourceLimits::shed_memory(const ServiceGuard& proof) {
    receiver_.rings().pause_lending();
    receiver_.drain_without_callbacks(proof);
    trim_pools(proof);
    bool expects_more = false;
    std::array<bool, kMaxDevices> is_flushing{};
    for (Endpoint* endpoint : endpoints_.connected(proof)) {
        // Buffers that are posted to an SRQ come back only as they complete, so one peer on each device is
        // asked to use them up.
        RcConnection& primary = *endpoint->connections().primary();
        if (endpoint->is_in_use() && !primary.has_private_rq() &&
            primary.receives().holds_unreserved_loans() &&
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
