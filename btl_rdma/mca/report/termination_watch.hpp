#pragma once

#include <functional>
#include <thread>

namespace btl_rdma {

// On SIGTERM, runs `last_work` on a thread of its own and then lets the signal end the process. Does nothing
// if the application has given the signal a meaning. One at a time.
class TerminationWatch {
  public:
    explicit TerminationWatch(std::function<void()> last_work) noexcept;
    ~TerminationWatch();
    TerminationWatch(const TerminationWatch&) = delete;
    TerminationWatch& operator=(const TerminationWatch&) = delete;

  private:
    std::thread thread_;
};

}  // namespace btl_rdma
