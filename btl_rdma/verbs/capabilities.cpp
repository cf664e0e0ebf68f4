#include "btl_rdma/verbs/capabilities.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace btl_rdma {
namespace {

constexpr std::uint32_t kSoftIwarpVendor = 0x626d74;
constexpr std::uint32_t kSoftRoceVendor = 0xffffff;
// Soft-RoCE named no vendor in older kernels. Nor did MANA, which unlike it has no atomics.
constexpr std::uint32_t kNoVendor = 0;
// Intel, Chelsio and QLogic. Any other iWARP device may share Soft-iWARP's deadlock, and a hang costs more
// than a shorter queue.
constexpr std::array<std::uint32_t, 3> kIwarpAdapterVendors{0x8086, 0x1425, 0x1077};

}  // namespace

Capabilities capabilities_of(ibv_transport_type transport, const ibv_device_attr& attributes) {
    Capabilities capabilities;
    if (transport == IBV_TRANSPORT_IWARP) {
        capabilities.has_rnr_retry = false;
        capabilities.has_retry_limit = false;
        capabilities.acknowledges_writes = false;
        capabilities.responder_may_send_first = false;
        capabilities.has_power_of_two_mtu = false;
        capabilities.read_sink_needs_remote_write = true;
        capabilities.connect_may_block = true;
        capabilities.queues_excess_reads =
            std::ranges::count(kIwarpAdapterVendors, attributes.vendor_id) != 0;
    } else if (attributes.vendor_id == kSoftRoceVendor ||
               (attributes.vendor_id == kNoVendor && attributes.atomic_cap != IBV_ATOMIC_NONE)) {
        capabilities.is_software = true;
        capabilities.read_may_end_short = true;
        capabilities.connection_manager_may_die = true;
        capabilities.polls_singly = true;
    }
    if (attributes.vendor_id == kSoftIwarpVendor) {
        capabilities.is_software = true;
        capabilities.post_raises_sigpipe = true;
        capabilities.connect_must_be_cancelled = true;
        capabilities.lacks_solicited_events = true;
        capabilities.copies_only_signaled_requests = true;
    }
    return capabilities;
}

}  // namespace btl_rdma
