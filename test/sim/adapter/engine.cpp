#include "test/sim/adapter/engine.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <fstream>
#include <string>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

constexpr Nanoseconds kShortestNap = 10000;
constexpr Nanoseconds kLongestNap = milliseconds(1);
constexpr Nanoseconds kFlushInterval = milliseconds(2);
constexpr Nanoseconds kSweepInterval = milliseconds(500);
// A thread may lose its processor between the record and the doorbell, but not for this many sweeps.
constexpr uint32_t kMostSweepsUnrung = 8;

void wait_while(uint32_t& word, uint32_t value, Nanoseconds span) {
    const timespec limit{span / milliseconds(1000), span % milliseconds(1000)};
    syscall(SYS_futex, &word, FUTEX_WAIT, value, &limit);
}

void wake_all(uint32_t& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

void publish(uint32_t& word, uint32_t calls) {
    std::atomic_ref(word).store(calls);
    wake_all(word);
}

void call_and_await(uint32_t& word) {
    const uint32_t call = wake_engine();
    for (;;) {
        const uint32_t reached = std::atomic_ref(word).load();
        if (static_cast<int32_t>(reached - call) >= 0) return;
        wait_while(word, reached, milliseconds(1000));
    }
}

// A short slice lets a thread that wakes go before the ranks, which spin. Older kernels ignore it.
void ask_for_prompt_waking() {
    struct {
        uint32_t size;
        uint32_t policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime;
        uint64_t deadline;
        uint64_t period;
    } attributes{sizeof attributes, SCHED_OTHER, 0, nice(0), 0, 100000, 0, 0};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1000);
}

// False if the owner has ended.
bool map(Uar& uar) {
    if (uar.mapping) return true;
    const std::string path = "/proc/" + std::to_string(uar.pid) + "/fd/" + std::to_string(uar.fd);
    const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (fd < 0) return false;
    void* page =
        mmap(nullptr, kUarBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, off_t{uar.page} * kUarBytes);
    close(fd);
    if (page != MAP_FAILED) uar.mapping = static_cast<char*>(page);
    return uar.mapping;
}

bool take_doorbell(const Uar& uar, uint32_t offset) {
    const std::atomic_ref word(*reinterpret_cast<uint64_t*>(uar.mapping + offset));
    return word.load(std::memory_order_relaxed) != 0 && word.exchange(0) != 0;
}

// One doorbell may have overwritten another, so any stands for all the queues of its page.
bool answer_doorbells(Uar& uar) {
    if (!map(uar)) return false;
    bool rung = false;
    for (uint32_t half = 0; half < 2 * kRegistersPerUar; ++half)
        rung |= take_doorbell(uar, kFirstRegister + half * kBlueFlameBytes);
    for (SendRing* ring = uar.send_rings.front(); rung && ring; ring = ring->next) fetch_requests(*ring->qp);
    if (!take_doorbell(uar, MLX5_CQ_DOORBELL)) return rung;
    for (CompletionRing* ring = uar.completion_rings.front(); ring; ring = ring->next) {
        if (const auto command = read_record(*ring->cq, ring->record + sizeof(uint32_t)))
            arm(*ring->cq, *command);
    }
    return true;
}

// A receive has no doorbell, and must be flushed even if it is posted after the failure.
void flush_late_receives(const Uar& uar) {
    for (SendRing* ring = uar.send_rings.front(); ring; ring = ring->next) {
        Qp& qp = *ring->qp;
        if (qp.attr.qp_state == IBV_QPS_ERR && !qp.srq && has_receive(qp)) fail_qp(qp);
    }
}

bool is_stopped(pid_t pid) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status);
    const size_t name_end = status.rfind(") ");
    return name_end == std::string::npos || tolower(status[name_end + 2]) == 't';
}

void check_records(const Uar& uar) {
    for (SendRing* ring = uar.send_rings.front(); ring; ring = ring->next) {
        if (!has_unfetched_requests(*ring->qp) || is_stopped(uar.pid))
            ring->sweeps_unrung = 0;
        else if (++ring->sweeps_unrung == kMostSweepsUnrung)
            report_missing_doorbell(*ring->qp);
    }
    for (CompletionRing* ring = uar.completion_rings.front(); ring; ring = ring->next)
        read_consumer_index(*ring->cq);
}

void free_unused_uars() {
    auto unused = fabric().engine.uars.extract([](const Uar& uar) { return !uar.context; });
    while (Uar* uar = unused.pop()) {
        if (uar->mapping) munmap(uar->mapping, kUarBytes);
        release(uar);
    }
}

bool is_any_request_delayed() {
    for (const Qp* qp = fabric().stalled.front(); qp; qp = qp->next) {
        if (qp->wait == Wait::kLatency) return true;
    }
    return false;
}

bool is_due(Nanoseconds& next, Nanoseconds interval) {
    if (now() < next) return false;
    next = now() + interval;
    return true;
}

class Watcher {
  public:
    // Does what there is to do, and returns how long to sleep.
    Nanoseconds do_round(uint32_t calls) {
        const Guard guard;
        Engine& engine = fabric().engine;
        const bool called = engine.answered != calls;
        const bool flushes = is_due(next_flush_, kFlushInterval) || called;
        const bool sweeps = is_due(next_sweep_, kSweepInterval);
        const uint32_t stalled = fabric().stalled.size();
        look_for_receives();
        if (fabric().next_delayed && now() >= fabric().next_delayed) run_delayed();
        bool worked = fabric().stalled.size() != stalled;
        for (Uar* uar = engine.uars.front(); uar; uar = uar->next) {
            if (uar->context && !options().exact_bus) worked |= answer_doorbells(*uar);
            if (flushes) flush_late_receives(*uar);
            if (sweeps) check_records(*uar);
        }
        if (flushes) free_unused_uars();
        if (called) publish(engine.answered, calls);
        if (engine.settled != calls && !is_any_request_delayed()) publish(engine.settled, calls);
        if (worked || called) last_work_ = now();
        if (engine.uars.size() == 0) return milliseconds(1000);
        // The wait for a doorbell grows with the quiet before it, and so stays a small part of any pause.
        return std::clamp((now() - last_work_) / 16, kShortestNap, kLongestNap);
    }

  private:
    Nanoseconds last_work_ = 0;
    Nanoseconds next_flush_ = 0;
    Nanoseconds next_sweep_ = 0;
};

}  // namespace

void run_engine(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, wake_engine);
    ask_for_prompt_waking();
    uint32_t& word = fabric().engine.calls;
    Watcher watcher;
    for (;;) {
        const uint32_t calls = std::atomic_ref(word).load();
        if (stop.stop_requested()) return;
        wait_while(word, calls, watcher.do_round(calls));
    }
}

unsigned wake_engine() {
    const uint32_t call = ++std::atomic_ref(fabric().engine.calls);
    wake_all(fabric().engine.calls);
    return call;
}

void await_round() { call_and_await(fabric().engine.answered); }
void settle() { call_and_await(fabric().engine.settled); }

}  // namespace btl_rdma::sim
