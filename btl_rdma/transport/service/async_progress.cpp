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
// With an assistant every rendezvous is urgent, so the pauses grow for as long as the application polls.
constexpr Clock::duration kLongestPause = 16ms;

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

// An application that polls takes the frag sooner than this thread could, and must not be held up by it. So
// the queues stay unarmed for a while, which also bounds how often a stream of frags wakes this thread.
void AsyncProgress::on_urgent_frag(Clock::duration pause) {
    if (is_pausing_) return;
    sweeps_.prove_a_poll_since(sweeps_at_check_) ? pause_for(pause) : serve();
}

void AsyncProgress::pause_for(Clock::duration least) {
    is_pausing_ = true;
    loop_.after(std::max(least, grown_pause_), [this] {
        is_pausing_ = false;
        if (!sweeps_.prove_a_poll_since(sweeps_at_check_)) return serve();
        if (assistance_.has_assistant()) grown_pause_ = std::clamp(2 * grown_pause_, kMoment, kLongestPause);
        arm_all(OnServiceThread(lock_));
        // A frag that came just before the queues were armed raises no event, and the application may have
        // left MPI by then.
        loop_.after(kMoment, [this, sweeps = sweeps_at_check_]() mutable {
            if (!sweeps_.prove_a_poll_since(sweeps)) serve();
        });
    });
}

void AsyncProgress::arm_all(const OnServiceThread& proof) {
    for (DeviceQueues* queues : watched_) queues->arm(proof);
}

void AsyncProgress::serve() {
    const ServiceGuard guard(lock_);
    // Between two frags of a stream, a busy application makes too few calls to prove a poll.
    const bool has_called = std::exchange(calls_at_serve_, sweeps_.calls(guard)) != sweeps_.calls(guard);
    grown_pause_ = {};
    if (!has_called || !assistance_.has_assistant()) {
        arm_all(guard);
    } else if (!is_pausing_) {
        pause_for(kMoment);
    }
    receiver_.drain_without_callbacks(guard);
    assistance_.assist(guard);
    follow_up(guard);
}

void AsyncProgress::follow_up(const ServiceGuard& proof) {
    loop_.cancel(std::exchange(follow_up_timer_, 0));
    follow_up_after(proof, kMoment);
}

void AsyncProgress::follow_up_after(const ServiceGuard& proof, Clock::duration delay) {
    assistance_.follow_up(proof);
    EndpointHandle* stalled = deferred_.stalled().front();
    while (stalled != nullptr && !Endpoint::of(*stalled).needs_service()) stalled = stalled->next;
    if (stalled == nullptr || delay >= kLongestFollowUp) return;
    follow_up_timer_ = loop_.after(delay, [this, delay] {
        const ServiceGuard guard(lock_);
        const std::uint64_t before = deferred_.activity();
        if (!sweeps_.prove_a_poll_since(sweeps_at_follow_up_)) receiver_.drain_without_callbacks(guard);
        follow_up_after(guard, deferred_.activity() == before ? 2 * delay : delay);
    });
}

}  // namespace btl_rdma
