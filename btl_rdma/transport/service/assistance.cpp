#include "btl_rdma/transport/service/assistance.hpp"

#include <sys/eventfd.h>

#include <algorithm>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// Looks come quickly while they move something. Otherwise they thin out, to spare the application's core.
constexpr Clock::duration kShortestDelay = 250us;
constexpr Clock::duration kLongestDelay = 16ms;
// The watch outlasts a gap between transfers, so that a stream of them does not start it anew each time.
constexpr std::uint32_t kIdleLooks = 16;

// What is declined stays in its order.
template <class T, class Take>
bool offer_each(DeferredQueue<T>& queue, const Take& take) {
    Fifo<T> offered;
    queue.move_all_to(offered);
    bool is_any_taken = false;
    while (!offered.empty()) {
        T& item = *offered.pop_front();
        take(item) ? void(is_any_taken = true) : queue.push(item);
    }
    return is_any_taken;
}

}  // namespace

void Assistance::set_assistant(const OnServiceThread& /*proof*/, Assistant* assistant) {
    if (assistant != nullptr && !event_) {
        event_ = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
        if (!event_) throw Error("cannot create the service thread's descriptors", errno);
        loop_.watch(event_.get(), EventLoop::Readiness::kReadable, [this] {
            eventfd_t ignored = 0;
            eventfd_read(event_.get(), &ignored);
            idle_looks_ = 0;
            sweeps_at_look_ = sweeps_.sweeps();
            look_after(4 * kShortestDelay);
        });
    }
    assistant_ = assistant;
}

void Assistance::wake() { eventfd_write(event_.get(), 1); }

bool Assistance::offer_work(const ServiceGuard& proof) {
    bool is_any_taken = receiver_.offer_deferred_receives(proof, *assistant_);
    is_any_taken |=
        offer_each(deferred_.sent(), [this](Outgoing& each) { return assistant_->on_sent(each); });
    is_any_taken |= offer_each(deferred_.transferred(),
                               [this](Transfer& each) { return assistant_->on_transferred(each); });
    assistant_->go_on(proof);
    return is_any_taken;
}

void Assistance::assist(const ServiceGuard& proof) {
    if (assistant_ == nullptr) return;
    const bool has_moved = offer_work(proof);
    if (!assistant_->is_busy() || (is_watching_.exchange(true) && !has_moved)) return;
    idle_looks_ = 0;
    look_after(kShortestDelay);
}

void Assistance::follow_up(const ServiceGuard& /*proof*/) {
    if (assistant_ == nullptr || !(assistant_->is_busy() || receiver_.has_receives_to_offer())) return;
    is_watching_ = true;
    idle_looks_ = kIdleLooks;
    look_after(kShortestDelay);
}

void Assistance::look_after(Clock::duration delay) {
    if (timer_ != 0 && delay_ <= delay) return;
    loop_.cancel(timer_);
    delay_ = delay;
    timer_ = loop_.after(delay, [this] { look(); });
}

void Assistance::look() {
    timer_ = 0;
    if (assistant_ == nullptr) return;
    const bool has_polled = sweeps_.prove_a_poll_since(sweeps_at_look_);
    const bool is_busy = assistant_->is_busy();
    idle_looks_ = is_busy ? 0 : idle_looks_ + 1;
    bool has_moved = false;
    if ((is_busy && !has_polled) || idle_looks_ > kIdleLooks) {
        const ServiceGuard guard(lock_);
        const std::uint64_t before = deferred_.activity();
        if (!has_polled) {
            receiver_.drain_without_callbacks(guard);
            has_moved = offer_work(guard) || deferred_.activity() != before;
        }
        // A thread that makes the assistant busy from here on finds the watch ended, and starts it again.
        if (!is_busy) is_watching_ = false;
        if (!is_busy && !assistant_->is_busy()) return;
        is_watching_ = true;
    }
    const Clock::duration next = has_moved ? kShortestDelay : std::min(2 * delay_, kLongestDelay);
    look_after(assistant_->is_busy() ? next : kLongestDelay);
}

}  // namespace btl_rdma
