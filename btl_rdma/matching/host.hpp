#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "btl_rdma/base/biased_lock.hpp"
#include "btl_rdma/matching/context.hpp"

namespace btl_rdma::matching {

// What the engine needs from the program that it runs in. Messages must arrive exactly once, in any order.
class Host {
  public:
    virtual ~Host() = default;

    // These run under the engine's lock, and must not call the engine.

    // Null if the rank cannot be reached. Never on the service thread.
    virtual Link* link_to(Context& context, std::uint32_t rank) = 0;
    // Null if no link has been made to that process.
    virtual Link* find_link(std::uint64_t process) = 0;
    // Lets the other end read the bytes, or the first of them. It may also be called without the lock.
    virtual Offer offer(Link& link, Bytes bytes) = 0;
    virtual void withdraw(Link& link, const Offer& offer) = 0;
    // A buffer of Link::most_staged_bytes, or null. Asked only for a link that has that size.
    virtual std::byte* take_staging_buffer() = 0;
    virtual void give_back_staging_buffer(std::byte* buffer) = 0;
    // Asked only about a context that Engine::revoke has been called for.
    virtual bool is_revoked(Context& context, std::int32_t tag) = 0;
    [[noreturn]] virtual void end_job(const std::string& reason) = 0;

    // These run outside the lock, and may call the engine. `service` is null on an application thread.

    // True if the parcel is done with. Otherwise Engine::on_sent must follow.
    virtual bool send(Parcel& parcel, const ServiceGuard* service) = 0;
    // False, with no effect, if the buffer cannot be pinned now. Otherwise Engine::on_fetched must follow.
    virtual bool fetch(Fetch& fetch, const ServiceGuard* service) = 0;
    // Never on the service thread.
    virtual void complete(Send& send) = 0;
    virtual void complete(Receive& receive) = 0;
};

}  // namespace btl_rdma::matching
