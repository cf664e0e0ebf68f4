#pragma once

#include <optional>

#include "btl_rdma/matching/outbox.hpp"

namespace btl_rdma::matching {

// A message without its first bytes, which have been read.
struct Body {
    Bytes first;  // holds any head that is left
    Pieces rest;

    [[nodiscard]] std::size_t size() const { return first.size() + size_of(rest); }
    // Nothing if the message is too short for it.
    template <class Head>
    std::optional<Head> take() {
        if (first.size() < sizeof(Head)) return std::nullopt;
        return read_as<Head>(std::exchange(first, first.subspan(sizeof(Head))).data());
    }
    void copy_to(std::byte* to) const {
        to = std::ranges::copy(first, to).out;
        for (const Bytes piece : rest) to = std::ranges::copy(piece, to).out;
    }
};

// The length of the payload of a message that is to be matched, from what follows its envelope. Nothing if no
// sender can mean it.
std::optional<std::size_t> payload_length(Kind kind, Body body);

// The receiving end of the protocols, from the match on. The members that return a bool return false for a
// message that no sender can mean.
class Receiver {
  public:
    explicit Receiver(Outbox& outbox) : outbox_(outbox) {}

    // The receive has the message's key and length. `link` is unused for kEager, and null if there is none.
    void start(Receive& receive, Kind kind, Body body, Link* link);
    // Ends the send of a kSynchronous or kRequest message that will never be matched.
    void refuse(Body body, Link* link);

    // The next read that the link is to start, or null. One of the next two must follow.
    Fetch* next_fetch(Link& link);
    void on_fetch_put_off(Fetch& fetch);
    void on_fetched(Fetch& fetch);

    bool on_offer(const OfferHead& head, Body keys);
    bool on_data(const DataHead& head, Body bytes);
    void fail(Link& link);

  private:
    static void store(Receive& receive, std::size_t offset, Body bytes);
    void accept(Receive& receive, const OfferedPart& part, Bytes keys);
    void queue_fetch(Receive& receive);
    void go_on(Receive& receive, bool wants_offer);
    Receive* retire(Fetch& fetch);
    void drop_keys(Receive& receive);
    void finish(Receive& receive, Outcome outcome);

    Outbox& outbox_;
    HandleTable<Receive> receives_;
};

}  // namespace btl_rdma::matching
