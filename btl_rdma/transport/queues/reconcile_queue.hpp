#pragma once

#include <sys/eventfd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "btl_rdma/base/biased_lock.hpp"
#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/transport/queues/endpoint_handle.hpp"

namespace btl_rdma {

// Endpoints whose connections are not what their state calls for. The service thread sleeps on `descriptor`,
// which is readable while any wait here.
class ReconcileQueue {
  public:
    ReconcileQueue() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
        if (!event_) throw Error("cannot create the service thread's descriptors", errno);
    }

    [[nodiscard]] int descriptor() const { return event_.get(); }

    void push(EndpointHandle& endpoint) {
        if (endpoints_.empty()) eventfd_write(event_.get(), 1);
        endpoints_.push_back(&endpoint);
    }
    std::vector<EndpointHandle*> take_all(const ServiceGuard& /*proof*/) {
        eventfd_t ignored = 0;
        eventfd_read(event_.get(), &ignored);
        return std::exchange(endpoints_, {});
    }

  private:
    UniqueFd event_;
    std::vector<EndpointHandle*> endpoints_;
};

}  // namespace btl_rdma
