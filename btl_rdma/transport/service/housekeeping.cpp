#include "btl_rdma/transport/service/housekeeping.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kIdleSecondsBeforeRevoking = 30;
constexpr Clock::duration kTimeToResend = 100ms;
// A tick may send a keepalive on half of the connections, and on at least so many. A connection that got one
// is not due again for three ticks, so all get their turn.
constexpr std::size_t kLeastKeepalivesPerTick = 256;

bool is_falling_silent(const Endpoint& endpoint, std::uint32_t seconds) {
    const auto is_silent = [seconds](const RcConnection* each) { return each->is_falling_silent(seconds); };
    return is_silent(endpoint.connections().primary()) ||
           std::ranges::any_of(endpoint.connections().secondaries(), is_silent);
}

}  // namespace

void Housekeeping::keep_ticking(const OnServiceThread& /*proof*/) {
    if (!std::exchange(is_ticking_, true)) loop_.after(1s, [this] { tick(1); });
}

void Housekeeping::trim_pools_soon(const OnServiceThread& /*proof*/) {
    if (std::exchange(is_trim_due_, true)) return;
    loop_.after(kTimeToResend, [this] {
        is_trim_due_ = false;
        limits_.trim_pools(ServiceGuard(lock_));
    });
}

void Housekeeping::tick(std::uint32_t seconds) {
    memory_.collect();
    const ServiceGuard guard(lock_);
    is_ticking_ = receiver_.devices().connection_count(guard) > 0;
    if (!is_ticking_) return;
    const auto connected = endpoints_.connected(guard);
    const bool is_outside_mpi = std::exchange(calls_at_tick_, sweeps_.calls(guard)) == sweeps_.calls(guard);
    // An application that calls seldom may not have polled the queue that holds a connection's sign of life.
    if (is_outside_mpi || std::ranges::any_of(connected, [&](const Endpoint* each) {
            return is_falling_silent(*each, seconds);
        }))
        receiver_.drain_without_callbacks(guard);
    if (memory_.take_shortage()) {
        receiver_.rings().note_contention();
        limits_.trim_pools(guard);
    }
    auto keepalives_left =
        static_cast<std::uint32_t>(std::max(kLeastKeepalivesPerTick, (connected.size() + 1) / 2));
    bool hears_from_all = !is_outside_mpi;
    for (Endpoint* endpoint : connected)
        hears_from_all = tick(guard, *endpoint, seconds, keepalives_left) && hears_from_all;
    // A job that is hearing from all its peers is interrupted less.
    const std::uint32_t next = hears_from_all ? 3 : 1;
    loop_.after(next * 1s, [this, next] { tick(next); });
    receiver_.rings().on_tick();
    send_pools_.on_tick();
    limits_.shrink_srqs(guard, seconds);
    limits_.keep_within_max_connections(guard);
    if (is_outside_mpi) progress_.follow_up(guard);
}

bool Housekeeping::tick(const ServiceGuard& proof, Endpoint& endpoint, std::uint32_t seconds,
                        std::uint32_t& keepalives_left) {
    RcConnection& primary = *endpoint.connections().primary();
    if (!primary.is_started()) return false;
    endpoint.tx().reclaim();
    TrafficMarks& marks = endpoint.traffic_marks(proof);
    const bool is_busy = marks.received != endpoint.rx().received();
    if (is_busy || marks.acknowledged != endpoint.tx().acknowledged()) primary.note_heard();
    marks = {endpoint.rx().received(), endpoint.tx().acknowledged(),
             is_busy ? 0 : marks.idle_seconds + seconds};
    if (is_busy) endpoint.note_use();
    // A sender keeps its frags until it hears of them, so one that has fallen idle is told now.
    if (!is_busy && endpoint.rx().has_unacknowledged()) endpoint.rx().force_ack();
    if (marks.idle_seconds >= (receiver_.rings().is_contended() ? 1 : kIdleSecondsBeforeRevoking))
        endpoint.take_back_loan(proof);

    const std::uint32_t keepalives_before = keepalives_left;
    const auto check_life = [&](RcConnection* connection) {
        if (!connection->check_life(seconds, keepalives_left))
            endpoint.on_fault(*connection, {Fault::Kind::kSilence});
    };
    check_life(&primary);
    std::ranges::for_each(endpoint.connections().secondaries(), check_life);
    if (keepalives_left != keepalives_before || endpoint.needs_service()) endpoint.post_pending();
    return is_busy;
}

}  // namespace btl_rdma
