#pragma once

#include "btl_rdma/matching/host.hpp"
#include "btl_rdma/matching/outbox.hpp"

namespace btl_rdma::matching {

// The sending end of the protocols. The members that take a message return false for one that no receiver
// can mean.
class Sender {
  public:
    Sender(Host& host, Outbox& outbox) : host_(host), outbox_(outbox) {}

    // The send has its link, its envelope and any offer.
    void start(Send& send);
    // The next parcel that the link has room for, or null. `retire` must follow.
    Parcel* next_parcel(Link& link);
    void retire(Parcel& parcel);

    bool on_pull(const Pull& pull);
    bool on_done(const Done& done);
    void fail(Link& link);

  private:
    Parcel& first_parcel(Send& send);
    Parcel& next_piece(Send& send);
    std::size_t load(Parcel& parcel, Send& send, std::size_t offset, std::size_t size);
    void send_offer(const Send& send, const std::byte* first);
    void stream(Send& send);
    void withdraw(Send& send);
    void finish(Send& send, Outcome outcome);

    // In sender_staging.cpp.
    void queue_for_staging(Send& send);
    void stage_next(Link& link);
    bool offer_staged(Send& send);
    void copy_ahead(Send& send);
    void leave_staging(Link& link);

    Host& host_;
    Outbox& outbox_;
    HandleTable<Send> sends_;
};

}  // namespace btl_rdma::matching
