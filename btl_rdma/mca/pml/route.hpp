#pragma once

#include "btl_rdma/base/biased_lock.hpp"
#include "btl_rdma/matching/link.hpp"

namespace btl_rdma::pml {

// A link, with what matching::Host does on it.
class Route : public matching::Link {
  public:
    static Route& of(matching::Link& link) { return static_cast<Route&>(link); }
    virtual ~Route() = default;

    // Looks the peer up, which only an application thread outside the engine can do. It may block.
    virtual void prepare() {}
    virtual matching::Offer offer(Bytes bytes) = 0;
    virtual void withdraw(const matching::Offer& offer) = 0;
    virtual bool send(matching::Parcel& parcel, const ServiceGuard* service) = 0;
    virtual bool fetch(matching::Fetch& fetch, const ServiceGuard* service) = 0;
    // The process has died, and the buffers of all that is under way are about to go back to the program.
    virtual void give_up() {}
};

}  // namespace btl_rdma::pml
