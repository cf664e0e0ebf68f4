#include "btl_rdma/transport/service/service.hpp"

#include <cstdlib>
#include <future>

#include "btl_rdma/verbs/pipe_signal.hpp"

namespace btl_rdma {

Service::Service(const Fabric& fabric, Memory& memory, const TransportSettings& settings, Runtime& runtime,
                 Worker& worker)
    : lock_(worker.lock()),
      thread_(ServiceThread::create([&runtime](const char* what) {
          // Without this thread, nobody would answer handshakes or notice faults any more.
          runtime.report_failure(std::string("the service thread failed: ") + what);
          std::abort();
      })),
      reporter_(*thread_, runtime),
      faults_(*thread_, lock_, worker.statistics().faults(), reporter_),
      assistance_(*thread_, worker),
      progress_(*thread_, lock_, worker.receiver(), worker.deferred(), worker.sweeps(), assistance_),
      limits_(settings, worker.endpoints(), worker.receiver(), worker.send_pools(), progress_),
      housekeeping_(*thread_, lock_, memory, worker.endpoints(), worker.receiver(), worker.send_pools(),
                    worker.sweeps(), progress_, limits_),
      manager_(fabric, settings, runtime, *thread_, lock_, worker.reconcile_queue(), worker.endpoints(),
               worker.receiver(), reporter_, faults_, progress_, limits_, housekeeping_),
      device_events_(fabric, *thread_, lock_, worker.receiver().devices(), worker.endpoints(),
                     manager_.connections(), progress_, reporter_, faults_) {
    thread_->post([this] { lock_.become_service_thread(); });
    thread_->start();
}

void Service::stop() noexcept {
    reporter_.begin_finishing();
    thread_->stop();
    lock_.become_service_thread();
    const PipeSignalShield shield;  // this thread, unlike the one that has ended, takes signals
    manager_.disconnect_all(OnServiceThread(lock_));
}

void Service::set_assistant(Assistant* assistant, bool has_one_thread) {
    const auto task = std::make_shared<std::packaged_task<void()>>([=, this] {
        const OnServiceThread proof(lock_);
        assistance_.set_assistant(proof, assistant);
        if (has_one_thread) lock_.narrow_to_one_thread(proof);
    });
    std::future<void> done = task->get_future();
    thread_->post([task] { (*task)(); });
    done.get();
}

bool Service::shed_memory(Clock::time_point deadline) {
    const auto promise = std::make_shared<std::promise<bool>>();
    std::future<bool> expects_more = promise->get_future();
    thread_->post([this, promise] { promise->set_value(limits_.shed_memory(ServiceGuard(lock_))); });
    return expects_more.wait_until(deadline) == std::future_status::ready && expects_more.get();
}

}  // namespace btl_rdma
