#pragma once

#include <string>

#include "btl_rdma/base/error_line.hpp"
#include "btl_rdma/base/event_loop.hpp"

namespace btl_rdma::tools {

// Lines on stderr, every two seconds at most unless told otherwise. Launchers pass on only whole lines.
class Progress {
  public:
    explicit Progress(bool is_shown) : is_shown_(is_shown) {}

    void show(const std::string& line, std::chrono::seconds pause = std::chrono::seconds(2)) {
        if (!is_shown_ || Clock::now() < next_) return;
        next_ = Clock::now() + pause;
        write_error_line(line);
    }

  private:
    bool is_shown_;
    Clock::time_point next_;
};

}  // namespace btl_rdma::tools
