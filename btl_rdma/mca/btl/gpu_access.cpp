#include "btl_rdma/mca/btl/gpu_access.hpp"

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {

namespace {

// Several parts fit in the budget at once.
std::size_t part_of(std::size_t budget) { return std::max(budget / 4, page_size()); }

}  // namespace

const Keys* register_gpu_source(Peer* peer, Bytes& bytes, Parts parts) noexcept {
    const std::optional<GpuPlace> place = memory().locate_on_gpu(bytes.data());
    if (!place) return nullptr;
    const auto [nearest, budget] = memory().gpu()->prospect_at(*place);
    if (nearest == 0) return nullptr;
    const Bytes part =
        parts == Parts::kAllowed ? bytes.first(std::min(bytes.size(), part_of(budget))) : bytes;
    const Keys* keys =
        memory().gpu()->acquire(*place, AddressRange::of(part.data(), part.size()),
                                peer != nullptr ? peer->devices.for_gpu(nearest, part.size()) : nearest);
    if (keys != nullptr) bytes = part;
    return keys;
}

void count_staged(std::size_t bytes) {
    if (const GpuMemory* gpu = memory().gpu()) gpu->accelerator().count_staged(bytes);
}

GpuPlan plan_for_gpu(Peer& peer, const Transfer& transfer, std::optional<GpuPlace> place,
                     const ServiceGuard* service) {
    GpuPlan plan{.place = place};
    if (!Transport::is_moved_by_device(peer, transfer)) return plan;
    const GpuMemory::Prospect prospect = place ? memory().gpu()->prospect_at(*place) : GpuMemory::Prospect{};
    if (prospect.nearest != 0) plan.most_direct_bytes = part_of(prospect.budget);
    if (prospect.nearest != 0 || transfer.window.is_on_gpu())
        plan.devices = transport().plan_for_gpu(peer, transfer, prospect.nearest, service);
    return plan;
}

void prepare_gpu_fetch(Peer& peer, matching::Fetch& fetch, const ServiceGuard* service) {
    using Sink = matching::Fetch::Sink;
    const std::optional<GpuPlace> place =
        fetch.sink == Sink::kGpu ? memory().locate_on_gpu(fetch.local) : std::nullopt;
    const GpuPlan plan = plan_for_gpu(peer, fetch, place, service);
    fetch.is_for_gpu = plan.devices != 0;
    if (fetch.sink == Sink::kHost) {
        const DeviceSet devices = fetch.is_for_gpu ? plan.devices : peer.devices.for_transfer(fetch.length);
        fetch.local_keys = memory().acquire(fetch.local, fetch.length, kGetSinkAccess, devices);
    } else if (fetch.sink == Sink::kGpu) {
        if (!place || plan.most_direct_bytes == 0) return;
        if (fetch.length > plan.most_direct_bytes) {
            fetch.bytes_that_fit = plan.most_direct_bytes;
            return;
        }
        fetch.gpu = place->gpu;
        fetch.local_keys =
            memory().gpu()->acquire(*place, AddressRange::of(fetch.local, fetch.length), plan.devices);
    } else if (std::byte* const buffer = memory().gpu()->staging().take()) {
        fetch.local = buffer;
        fetch.local_keys = memory().gpu()->staging().keys();
    }
}

void finish_gpu_fetch(const matching::Fetch& fetch) {
    GpuMemory& gpu = *memory().gpu();
    // The buffer of a receive that has failed meanwhile may have been freed.
    if (!fetch.failed && !gpu.make_visible({fetch.gpu}, fetch.local) && memory().locate_on_gpu(fetch.local))
        end_job(kGpuFailure);
    gpu.release(*fetch.local_keys);
}

}  // namespace btl_rdma
