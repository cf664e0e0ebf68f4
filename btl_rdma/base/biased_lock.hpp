// The lock between the application's threads and the service thread, and the types that prove who holds it.
//
// With one application thread, that thread sets `app_inside_` and then reads `service_waiting_`, with plain
// stores and loads. The service thread sets `service_waiting_`, issues a process-wide memory barrier, and
// then reads `app_inside_`. The barrier orders both pairs, so at least one thread sees the other's flag, and
// only the service thread, which comes rarely, pays. With several application threads the lock is a mutex,
// and `app_inside_` lets one thread at a time into `progress`.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {

class BiasedLock {
    // Unlike a bool, its value is saved and restored as it is.
    using Flag = std::atomic<std::uint8_t>;

  public:
    explicit BiasedLock(Threading wanted);

    // This is kMultiple also where the kernel has no process-wide barrier.
    [[nodiscard]] Threading threading() const { return threading_; }
    // True throughout a receive callback. With several threads, it is also true while another one polls.
    [[nodiscard]] bool may_be_in_callback() const { return app_inside_.load(std::memory_order_relaxed) != 0; }
    // Makes the calling thread the service thread. Any earlier one must have ended.
    void become_service_thread() { service_thread_ = std::this_thread::get_id(); }

    // A function that takes one of the following types may be called only as that type says.

    // The caller is the service thread.
    class OnServiceThread {
      public:
        explicit OnServiceThread(const BiasedLock& lock) { lock.expect(Caller::kService, lock.threading_); }
    };

    // Makes the lock kSingle where it can be. Every other thread that uses it must be waiting for this call.
    void narrow_to_one_thread(const OnServiceThread& proof);

    // The caller holds the lock, on whichever thread. Only the guards below can make one.
    class Locked {
        friend class BiasedLock;
        Locked() = default;
    };

    // An application thread starts an operation, perhaps from inside a callback. It waits for the lock.
    template <Threading Mode>
    class AppGuard : public Locked {
      public:
        [[gnu::always_inline]] explicit AppGuard(BiasedLock& lock) : lock_(lock) {
            if (!lock.enter<Mode>(was_inside_) && was_inside_ == 0) [[unlikely]] {
                lock.wait_for_service_thread();
            }
        }
        [[gnu::always_inline]] ~AppGuard() { lock_.leave<Mode>(was_inside_); }
        AppGuard(const AppGuard&) = delete;
        AppGuard& operator=(const AppGuard&) = delete;

      private:
        BiasedLock& lock_;
        Flag::value_type was_inside_ = 0;
    };

    // An application thread polls and runs callbacks. The guard is false, and holds nothing, if another
    // thread or an outer call is doing that, or if the service thread had the lock.
    template <Threading Mode>
    class ProgressGuard : public Locked {
      public:
        [[gnu::always_inline]] explicit ProgressGuard(BiasedLock& lock)
            : ProgressGuard(lock, [] { return false; }) {}
        // With several threads, it is also false if `is_idle()`. That runs before the mutex is taken, so that
        // idle calls hold up no sender, but when no other thread can poll.
        template <class IsIdle>
        [[gnu::always_inline]] ProgressGuard(BiasedLock& lock, const IsIdle& is_idle)
            : lock_(lock), is_held_(lock.begin_progress<Mode>(is_idle)) {}
        [[gnu::always_inline]] ~ProgressGuard() {
            if (is_held_) lock_.end_progress<Mode>();
        }
        ProgressGuard(const ProgressGuard&) = delete;
        ProgressGuard& operator=(const ProgressGuard&) = delete;

        [[gnu::always_inline]] explicit operator bool() const { return is_held_; }
        // Unlike a reference to the guard, this does not keep the guard in memory.
        [[nodiscard, gnu::always_inline]] Locked proof() const { return {}; }

      private:
        BiasedLock& lock_;
        bool is_held_;
    };

    // The service thread has the data path to itself, with no callback under way. These do not nest.
    class ServiceGuard : public Locked, public OnServiceThread {
      public:
        explicit ServiceGuard(BiasedLock& lock);
        ~ServiceGuard();
        ServiceGuard(const ServiceGuard&) = delete;
        ServiceGuard& operator=(const ServiceGuard&) = delete;

      private:
        BiasedLock& lock_;
    };

    // Runs `work(Locked)` on an application thread and returns its result, or returns false at once if the
    // service thread wants the lock. That keeps calls that may block off the inlined send path.
    template <Threading Mode, class Work>
    [[gnu::always_inline]] bool try_with(const Work& work) {
        Flag::value_type was_inside = 0;
        const bool result = enter<Mode>(was_inside) && work(Locked());
        leave<Mode>(was_inside);
        return result;
    }

    // Runs `work(Locked)` on an application thread, where speed does not matter.
    template <class Work>
    auto with(const Work& work) {
        if (threading_ == Threading::kSingle) return work(AppGuard<Threading::kSingle>(*this));
        return work(AppGuard<Threading::kMultiple>(*this));
    }

    // Runs a callback from inside `progress`. With several threads the mutex is let go meanwhile, because
    // callbacks take Open MPI's locks, whose holders may be waiting for this one.
    template <Threading Mode, class Callback>
    [[gnu::always_inline]] void unlocked(const Locked& /*proof*/, const Callback& callback) {
        if constexpr (Mode == Threading::kMultiple) data_mutex_.unlock();
        callback();
        if constexpr (Mode == Threading::kMultiple) data_mutex_.lock();
    }

  private:
    enum class Caller : bool { kApplication, kService };

    [[gnu::always_inline]] void expect(Caller caller, Threading mode) const {
        if constexpr (BTL_RDMA_DEBUG) abort_unless_called_by(caller, mode);
    }
    void abort_unless_called_by(Caller caller, Threading mode) const;

    // Sets `app_inside_` in either case. False if the service thread wants the lock.
    [[gnu::always_inline]] bool announce() {
        app_inside_.store(1, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return !service_waiting_.load(std::memory_order_acquire);
    }
    // `leave` must follow in either case. False if the data path may not be used until the service thread has
    // had its turn, which never happens with several threads, since they wait for the mutex.
    template <Threading Mode>
    [[gnu::always_inline]] bool enter(Flag::value_type& was_inside) {
        expect(Caller::kApplication, Mode);
        if constexpr (Mode == Threading::kMultiple) {
            data_mutex_.lock();
            return true;
        }
        was_inside = app_inside_.load(std::memory_order_relaxed);
        return announce();
    }
    template <Threading Mode>
    [[gnu::always_inline]] void leave(Flag::value_type was_inside) {
        if constexpr (Mode == Threading::kMultiple) {
            data_mutex_.unlock();
        } else {
            app_inside_.store(was_inside, std::memory_order_release);
        }
    }
    template <Threading Mode, class IsIdle>
    [[gnu::always_inline]] bool begin_progress(const IsIdle& is_idle) {
        expect(Caller::kApplication, Mode);
        if (app_inside_.load(std::memory_order_acquire) != 0) return false;
        if constexpr (Mode == Threading::kMultiple) {
            if (service_waiting_.load(std::memory_order_relaxed)) return false;
            if (app_inside_.exchange(1, std::memory_order_acquire) != 0) return false;
            if (is_idle()) {
                app_inside_.store(0, std::memory_order_release);
                return false;
            }
            data_mutex_.lock();
        } else if (!announce()) [[unlikely]] {
            // Sleeping gives the service thread this processor, which may be its only one.
            wait_for_service_thread();
            app_inside_.store(0, std::memory_order_release);
            return false;
        }
        return true;
    }
    template <Threading Mode>
    [[gnu::always_inline]] void end_progress() {
        if constexpr (Mode == Threading::kMultiple) data_mutex_.unlock();
        app_inside_.store(0, std::memory_order_release);
    }
    [[gnu::cold]] void wait_for_service_thread();

    Flag app_inside_{0};
    std::atomic<bool> service_waiting_{false};
    Threading threading_;
    std::atomic<std::thread::id> service_thread_;
    Mutex data_mutex_;
    std::mutex handover_mutex_;
    std::condition_variable changed_;
};

using Locked = BiasedLock::Locked;
using OnServiceThread = BiasedLock::OnServiceThread;
using ServiceGuard = BiasedLock::ServiceGuard;
template <Threading Mode>
using AppGuard = BiasedLock::AppGuard<Mode>;
template <Threading Mode>
using ProgressGuard = BiasedLock::ProgressGuard<Mode>;

}  // namespace btl_rdma
