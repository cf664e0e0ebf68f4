// What an endpoint does for transfers with GPU memory at either end.
#include <array>

#include "btl_rdma/transport/endpoint/endpoint.hpp"

namespace btl_rdma {

GpuRails& Endpoint::gpu_rails() {
    if (!gpu_rails_) gpu_rails_ = std::make_unique<GpuRails>();
    return *gpu_rails_;
}

DeviceSet Endpoint::plan_for_gpu(const Transfer& transfer, DeviceSet nearest) {
    if (routes() == nullptr) return kAllDevices;
    std::array<Rail*, kMaxPorts + 1> room;
    return gpu_rails().plan(*routes(), connections_.usable_rails(room), transfer, nearest);
}

// A transfer of host memory behind these is left for the next poll.
void Endpoint::post_gpu_transfers(const PeerRoutes& routes) {
    while (transfers_.has_waiting() && transfers_.first().is_for_gpu && post_for_gpu(routes)) continue;
}

// False if the first transfer has to wait.
bool Endpoint::post_for_gpu(const PeerRoutes& routes) {
    std::array<Rail*, kMaxPorts + 1> room;
    const GpuRails::Choice choice =
        gpu_rails().choose(routes, connections_.usable_rails(room), transfers_.first(), Clock::now());
    if (choice.wants_more && has_other_routes()) schedule_reconcile();
    if (const std::optional<std::uint8_t> device = gpu_rails_->key_to_ask_for()) {
        WrBatch batch(connections_.primary()->sends());
        if (!sender_.has_resends() &&
            sender_.send_copy(batch, FragKind::kWantKeys, FragClass::kControl, {{}, {}, *device}))
            gpu_rails_->note_asked(*device);
        batch.ring_doorbell();
    }
    return !choice.has_to_wait && transfers_.post_first_on(choice.rails);
}

// A route that is no rail and has never worked is probably not cabled, and is not tried for ever.
bool Endpoint::wants_for_gpu(const Route& route) const {
    return gpu_rails_ && gpu_rails_->wants(route) &&
           (!gpu_rails_->is_broken(route) || route.is_rail || connections_.misses(route));
}

void Endpoint::on_route_failed(const ServiceGuard& /*proof*/, const Route& route, bool is_to_blame) {
    if (!gpu_rails_) return;
    gpu_rails_->note_failed(route, is_to_blame);
    if (transfers_.has_waiting()) post_pending();
}

}  // namespace btl_rdma
