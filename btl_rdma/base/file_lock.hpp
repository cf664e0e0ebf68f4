#pragma once

#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/base/error.hpp"

namespace btl_rdma {

// Excludes other processes from a file. The holder may have been stopped, so the wait is bounded.
class FileLock {
  public:
    // Throws Error if the file system has no locks.
    FileLock(int descriptor, Clock::duration patience) : descriptor_(descriptor) {
        const Clock::time_point deadline = Clock::now() + patience;
        while (!(is_held_ = flock(descriptor, LOCK_EX | LOCK_NB) == 0) && Clock::now() < deadline) {
            if (errno != EWOULDBLOCK) throw Error("cannot lock a file in the job's session directory", errno);
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
        }
    }
    ~FileLock() { flock(descriptor_, LOCK_UN); }
    FileLock(const FileLock&) = delete;
    FileLock& operator=(const FileLock&) = delete;

    explicit operator bool() const { return is_held_; }

  private:
    int descriptor_;
    bool is_held_ = false;
};

}  // namespace btl_rdma
