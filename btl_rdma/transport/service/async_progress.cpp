#include "btl_rdma/transport/service/async_progress.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kMoment = 1ms;
// A device that lacks solicited events raises one for any completion, and most of those are not urgent.
constexpr Clock::duration kPauseAfterAnyCompletion = 50ms;
// Follow-ups end here, because Housekeeping's tick then takes over.
constexpr Clock::duration kLongestFollowUp = 1s;
// One sweep may have been under way when the count was last read. Two prove a whole poll of the completion
// queues since then.
constexpr std::uint32_t kSweepsThatProveAPoll = 2;

}  // namespace

void AsyncProgress::watch(const OnServiceThread& /*proof*/, DeviceQueues& queues) {
    if (std::ranges::count(watched_, &queues) != 0) return;
    loop_.watch(queues.event_descriptor(), EventLoop::Readiness::kReadable, [this, &queues] {
        queues.take_events(OnServiceThread(lock_));
        on_urgent_frag(queues.has_solicited_events() ? kMoment : kPauseAfterAnyCompletion);
    });
    watched_.push_back(&queues);
}

void AsyncProgress::unwatch(const OnServiceThread& /*proof*/, DeviceQueues& queues) {
    if (std::erase(watched_, &queues) != 0) loop_.unwatch(queues.event_descriptor());
}

void AsyncProgress::on_receives_low(const OnServiceThread& /*proof*/) { on_urgent_frag(kMoment); }

bool AsyncProgress::application_has_polled(std::uint32_t& since) const {
    const std::uint32_t sweeps = sweeps_.sweeps();
    return sweeps - std::exchange(since, sweeps) >= kSweepsThatProveAPoll;
}

// An application that polls takes the frag sooner than this thread could, and must not be held up by it. So
// the queues stay unarmed for a while, which also bounds how often a stream of frags wakes this thread.
void AsyncProgress::on_urgent_frag(Clock::duration pause) {
    if (is_pausing_) return;
    if (!application_has_polled(sweeps_at_check_)) return serve();
    is_pausing_ = true;
    loop_.after(pause, [this] {
        is_pausing_ = false;
        if (!application_has_polled(sweeps_at_check_)) return serve();
        arm_all(OnServiceThread(lock_));
        // A frag that came just before the queues were armed raises no event, and the application may have
        // left MPI by then.
        loop_.after(kMoment, [this, sweeps = sweeps_at_check_]() mutable {
            if (!application_has_polled(sweeps)) serve();
        });
    });
}

void AsyncProgress::arm_all(const OnServiceThread& proof) {
    for (DeviceQueues* queues : watched_) queues->arm(proof);
}

void AsyncProgress::serve() {
    const ServiceGuard guard(lock_);
    arm_all(guard);
    receiver_.drain_without_callbacks(guard);
    follow_up(guard);
}

void AsyncProgress::follow_up(const ServiceGuard& proof) {
    loop_.cancel(std::exchange(follow_up_timer_, 0));
    follow_up_after(proof, kMoment);
}

void AsyncProgress::follow_up_after(const ServiceGuard& /*proof*/, Clock::duration delay) {
    EndpointHandle* stalled = deferred_.stalled().front();
    while (stalled != nullptr && !Endpoint::of(*stalled).needs_service()) stalled = stalled->next;
    if (stalled == nullptr || delay >= kLongestFollowUp) return;
    follow_up_timer_ = loop_.after(delay, [this, delay] {
        const ServiceGuard guard(lock_);
        const std::uint64_t before = deferred_.activity();
        if (!application_has_polled(sweeps_at_follow_up_)) receiver_.drain_without_callbacks(guard);
        follow_up_after(guard, deferred_.activity() == before ? 2 * delay : delay);
    });
}

}  // namespace btl_rdma
