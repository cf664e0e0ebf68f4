// Brackets the MPI calls that are measured, for callgrind or for the clock.
#pragma once

#include <valgrind/callgrind.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <vector>

namespace btl_rdma::bench {

// Callgrind runs with --instr-atstart=no, and counts every other thread throughout.
class Meter {
  public:
    explicit Meter(bool is_timed) : is_timed_(is_timed) {
        CALLGRIND_START_INSTRUMENTATION;
        CALLGRIND_TOGGLE_COLLECT;
    }
    Meter(const Meter&) = delete;
    Meter& operator=(const Meter&) = delete;
    ~Meter() { CALLGRIND_STOP_INSTRUMENTATION; }

    template <class Calls>
    [[gnu::always_inline]] void measure(const Calls& calls) {
        if (is_timed_) return time(calls);
        CALLGRIND_TOGGLE_COLLECT;
        calls();
        CALLGRIND_TOGGLE_COLLECT;
    }

    void zero() {
        nanoseconds_ = 0;
        empty_spans_.clear();
        CALLGRIND_ZERO_STATS;
    }
    static void dump(const char* name) { CALLGRIND_DUMP_STATS_AT(name); }

    // To read the clock takes about as long as a send, so that is subtracted. The median is used, since an
    // interrupt in one empty span could cancel all the calls' time.
    [[nodiscard]] std::int64_t nanoseconds() {
        if (empty_spans_.empty()) return 0;
        const auto median = empty_spans_.begin() + std::ssize(empty_spans_) / 2;
        std::ranges::nth_element(empty_spans_, median);
        return nanoseconds_ - *median * std::ssize(empty_spans_);
    }

  private:
    static std::int64_t processor_time() {
        timespec now{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return now.tv_sec * 1'000'000'000 + now.tv_nsec;
    }

    template <class Calls>
    void time(const Calls& calls) {
        processor_time();  // the first reading after a sleep is slower
        const std::int64_t before = processor_time();
        const std::int64_t start = processor_time();
        calls();
        nanoseconds_ += processor_time() - start;
        empty_spans_.push_back(start - before);
    }

    bool is_timed_;
    std::int64_t nanoseconds_ = 0;
    std::vector<std::int64_t> empty_spans_;
};

}  // namespace btl_rdma::bench
