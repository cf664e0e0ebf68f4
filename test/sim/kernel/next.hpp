// The definition that a stand-in hides.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace btl_rdma::sim {

// It needs no guard as a static, so a signal handler or a sanitizer's start-up can use it.
template <class Function>
class Next {
  public:
    constexpr explicit Next(const char* name) : name_(name) {}

    template <class... Arguments>
    auto operator()(Arguments... arguments) {
        void* found = found_.load(std::memory_order_relaxed);
        if (!found) found_.store(found = dlsym(RTLD_NEXT, name_), std::memory_order_relaxed);
        return reinterpret_cast<Function*>(found)(arguments...);
    }

  private:
    const char* name_;
    std::atomic<void*> found_ = nullptr;
};

}  // namespace btl_rdma::sim
