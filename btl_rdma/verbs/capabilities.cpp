#include "btl_rdma/verbs/capabilities.hpp"

#include <cstdint>

namespace btl_rdma {
namespace {

constexpr std::uint32_t kSoftIwarpVendor = 0x626d74;
constexpr std::uint32_t kSoftRoceVendor = 0xffffff;
// Soft-RoCE named no vendor in older kernels. Every adapter names one.
constexpr std::uint32_t kNoVendor = 0;

}  // namespace

Capabilities capabilities_of(ibv_transport_type transport, const ibv_device_attr& attributes) {
    Capabilities capabilities;
    if (transport == IBV_TRANSPORT_IWARP) {
        capabilities.has_rnr_retry = false;
        capabilities.has_retry_limit = false;
        capabilities.acknowledges_writes = false;
        capabilities.responder_may_send_first = false;
        capabilities.queues_excess_reads = false;
        capabilities.read_sink_needs_remote_write = true;
    } else if (attributes.vendor_id == kSoftRoceVendor || attributes.vendor_id == kNoVendor) {
        capabilities.read_may_end_short = true;
    }
    if (attributes.vendor_id == kSoftIwarpVendor) {
        capabilities.post_raises_sigpipe = true;
        capabilities.connect_may_block = true;
        capabilities.lacks_solicited_events = true;
    }
    return capabilities;
}

}  // namespace btl_rdma
