#include "btl_rdma/transport/worker/device_table.hpp"

#include <algorithm>

#include "btl_rdma/memory/bounce.hpp"
#include "btl_rdma/transport/flow/credits.hpp"

namespace btl_rdma {
namespace {

// A receive buffer is read only after its completion, so its bytes may land in any order.
constexpr FragPool::Shape kBasicReceives{kFragBytes, 16, kLocalWrite | kRelaxedOrder, Claim::kEssential, 0};
constexpr FragPool::Shape kLentReceives{kFragBytes, 16, kLocalWrite | kRelaxedOrder, Claim::kOptional, 0};

bool may_pass(const Error& error) {
    const int number = error.error_number();
    return dynamic_cast<const Shortage*>(&error) != nullptr || number == ENOMEM || number == EAGAIN ||
           number == ENOSPC || number == EMFILE || number == ENFILE;
}

}  // namespace

DeviceTable::DeviceTable(const Fabric& fabric, Memory& memory, std::uint32_t expected_peers)
    : expected_peers_(expected_peers),
      memory_(memory),
      receive_pools_{{memory, kBasicReceives}, {memory, kLentReceives}},
      credit_slots_(memory) {
    credit_slots_.take();
    set_up_first(fabric);
    memory.reserve(kBounceBytes + room_for_connections(fabric));
}

void DeviceTable::set_up_first(const Fabric& fabric) {
    for (const Port& port : fabric.ports) {
        if (!port.is_up || port.device->is_retired) continue;
        try {
            SharedReceives* const srq = queues_of(port).srq();
            if (srq != nullptr && !srq->stock()) receive_pools_.basic.trim();
            return;
        } catch (const Error& error) {
            port.device->is_retired = true;
            skipped_.push_back({port.device_name, SkipCause::kCannotOpen, error.what()});
        }
    }
    for (const auto& device : fabric.devices) device->is_retired = false;
    throw Error(skipped_.at(0).reason);
}

// This is enough for all expected peers, up to a quarter of the budget. Beyond that, connections take turns.
std::size_t DeviceTable::room_for_connections(const Fabric& fabric) const {
    const std::size_t slab = receive_pools_.basic.slab_bytes();
    const bool needs_receives = std::ranges::any_of(fabric.devices, [this](const auto& device) {
        const DeviceQueues* queues = devices_.at(device->index).queues.get();
        return !device->capabilities.has_rnr_retry || queues == nullptr || queues->srq() == nullptr ||
               !queues->srq()->is_stocked();
    });
    const std::size_t for_one = fabric.ports.size() * sizeof(ConnectionWords) +
                                (needs_receives ? kCreditsPrivateRq * slab / kBasicReceives.per_slab : 0);
    const std::size_t for_rounding =
        CreditSlotPool::slab_bytes() + (needs_receives ? round_up(slab, page_size()) : 0);
    return std::min(expected_peers_ * for_one, memory_.budget() / 4) + for_rounding;
}

DeviceQueues& DeviceTable::queues_of(const Port& port) {
    const Device& device = *port.device;
    std::unique_ptr<DeviceQueues>& queues = devices_.at(device.index).queues;
    if (queues) return *queues;
    try {
        auto made = std::make_unique<DeviceQueues>(port, memory_, receive_pools_, expected_peers_);
        memory_.use_device(device);
        return *(queues = std::move(made));
    } catch (const Error& error) {
        if (!may_pass(error)) device.is_retired = true;
        throw;
    }
}

std::unique_ptr<RcConnection> DeviceTable::create_connection(const ServiceGuard& /*proof*/,
                                                             EndpointHandle& endpoint,
                                                             const ConnectionKey& key,
                                                             const ConnectionEnds& ends) {
    std::unique_ptr<RcConnection> connection;
    while (!connection) {
        try {
            connection = std::make_unique<RcConnection>(endpoint, key, ends, queues_of(*ends.local_port),
                                                        credit_slots_, receive_pools_);
        } catch (const Error& error) {
            // A provider's queues may take more than was charged for them.
            if (error.error_number() != ENOMEM || !memory_.evict_for_queues()) throw;
        }
    }
    devices_.at(connection->device_index()).connections.emplace(connection->qp_number(), connection.get());
    ++connection_count_;
    arrange_polling();
    return connection;
}

void DeviceTable::destroy_connection(const ServiceGuard& /*proof*/,
                                     std::unique_ptr<RcConnection> connection) {
    Entry& entry = devices_.at(connection->device_index());
    entry.connections.erase(connection->qp_number());
    entry.recent = nullptr;
    --connection_count_;
    connection.reset();
    arrange_polling();
}

void DeviceTable::arrange_polling() {
    polled_always_ = polled_in_turn_ = nullptr;
    SharedCq* last_in_turn = nullptr;
    poll_all([&](SharedCq& cq) {
        const DeviceQueues& owner = *queues(cq.device_index);
        if (&cq == owner.cqs().front().get() && owner.receives_frags()) {
            cq.next_polled = std::exchange(polled_always_, &cq);
        } else if (cq.queue_pairs > 0) {
            cq.next_polled = std::exchange(polled_in_turn_, &cq);
            if (last_in_turn == nullptr) last_in_turn = &cq;
        }
    });
    if (last_in_turn != nullptr) last_in_turn->next_polled = polled_in_turn_;
}

void DeviceTable::trim(const ServiceGuard& /*proof*/) {
    receive_pools_.basic.trim();
    receive_pools_.lent.trim();
}

}  // namespace btl_rdma
