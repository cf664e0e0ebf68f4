#include "test/sim/core/links.hpp"

#include <algorithm>

namespace btl_rdma::sim {
namespace {

// A link may run this far ahead of the clock, so that small requests and fast links never wait.
constexpr Nanoseconds kLead = 100000;

Nanoseconds occupy(Flow& flow, uint32_t gigabits, uint64_t bytes, Nanoseconds start) {
    if (gigabits == 0) return 0;
    return flow.busy_until =
               std::max(flow.busy_until, start) + static_cast<Nanoseconds>(bytes * 8 / gigabits);
}

}  // namespace

Speed speed_of(const Device& device) {
    const auto* found = std::ranges::find(kSpeeds, device.gigabits, &Speed::gigabits);
    return found == kSpeeds.end() ? Speed{0, 2, 0} : *found;
}

Nanoseconds occupy_link(Port& from, Port& to, uint64_t bytes, Nanoseconds start) {
    from.sent.bytes += bytes;
    to.received.bytes += bytes;
    if (&from == &to) return 0;  // the adapter turns these round by itself
    const Nanoseconds end = std::max(occupy(from.sent, from.device->gigabits, bytes, start),
                                     occupy(to.received, to.device->gigabits, bytes, start));
    return end - kLead > now() ? end - kLead : 0;
}

}  // namespace btl_rdma::sim
