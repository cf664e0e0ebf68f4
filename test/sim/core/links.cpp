#include "test/sim/core/links.hpp"

#include <algorithm>

namespace btl_rdma::sim {
namespace {

// A link may run this far ahead of the clock, so that small requests and fast links never wait.
constexpr Nanoseconds kLead = 100000;

Nanoseconds occupy(Flow& flow, const Device& device, uint64_t bytes, Nanoseconds start) {
    const uint32_t gigabits = device.slowed_to != 0 ? device.slowed_to : device.gigabits;
    if (gigabits == 0) return 0;
    return flow.busy_until =
               std::max(flow.busy_until, start) + static_cast<Nanoseconds>(bytes * 8 / gigabits);
}

}  // namespace

Speed speed_of(const Device& device) {
    const auto* found = std::ranges::find(kSpeeds, device.gigabits, &Speed::gigabits);
    return found == kSpeeds.end() ? Speed{0, 2, 0} : *found;
}

Nanoseconds occupy_link(const Qp& from, const Qp& to, uint64_t bytes, Nanoseconds start) {
    // The sender's member of a bond decides the receiver's.
    Flow& out = from.port->members[from.member].sent;
    Flow& in = to.port->members[from.member].received;
    out.bytes += bytes;
    in.bytes += bytes;
    if (from.port == to.port) return 0;  // the adapter turns these round by itself
    const Nanoseconds end =
        std::max(occupy(out, *from.device, bytes, start), occupy(in, *to.device, bytes, start));
    return end - kLead > now() ? end - kLead : 0;
}

}  // namespace btl_rdma::sim
