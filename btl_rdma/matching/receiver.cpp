#include "btl_rdma/matching/receiver.hpp"

#include <algorithm>

namespace btl_rdma::matching {
namespace {

using State = Receive::State;

// A longer buffer is pinned in chunks that double, so that each travels while the next is being pinned. The
// cuts are the same each time, so a buffer that is used again finds its chunks registered.
constexpr std::size_t kFirstChunkBytes = 4 << 20;

bool are_keys(const Body& body) { return body.rest.empty() && body.first.size() <= kMostKeyBytes; }

bool can_fetch(const Receive& receive) {
    return receive.link->can_address(receive.buffer) && receive.link->most_fetch_bytes != 0;
}

}  // namespace

std::optional<std::size_t> payload_length(Kind kind, Body body) {
    if (kind == Kind::kEager || (kind == Kind::kSynchronous && body.take<Le64>())) return body.size();
    const auto request = kind == Kind::kRequest ? body.take<RequestHead>() : std::nullopt;
    if (!request || !are_keys(body) || request->part.length > request->length) return std::nullopt;
    return request->length;
}

void Receiver::start(Receive& receive, Kind kind, Body body, Link* link) {
    receive.outcome = Outcome::kDone;
    if (kind == Kind::kRequest && (link == nullptr || link->has_failed)) {
        receive.outcome = Outcome::kPeerFailed;
    } else if (const auto request = kind == Kind::kRequest ? body.take<RequestHead>() : std::nullopt) {
        receive.link = link;
        receive.handle = receives_.add(receive);
        receive.send = request->send;
        receive.received = 0;
        receive.keys = {};
        receive.is_staged = false;
        receive.most_fetch_bytes = link->most_fetch_bytes;
        outbox_.count_under_way(*link, 1);
        return accept(receive, request->part, body.first);
    } else {
        const auto send = kind == Kind::kSynchronous ? body.take<Le64>() : std::nullopt;
        if (send && link != nullptr) outbox_.send_control(*link, Kind::kDone, {bytes_of(Done{*send, 0})});
        store(receive, 0, body);
    }
    outbox_.finish(receive);
}

void Receiver::refuse(Body body, Link* link) {
    const auto send = body.take<Le64>();
    if (send && link != nullptr) outbox_.send_control(*link, Kind::kDone, {bytes_of(Done{*send, 1})});
}

// Nothing is written past the end of the buffer.
void Receiver::store(Receive& receive, std::size_t offset, Body bytes) {
    const Buffer& buffer = receive.buffer;
    const auto store_piece = [&](Bytes piece) {
        piece = piece.first(std::min(piece.size(), buffer.size - offset));
        if (piece.empty()) return;
        buffer.packer != nullptr ? buffer.packer->unpack(offset, piece)
                                 : void(std::memcpy(buffer.data + offset, piece.data(), piece.size()));
        offset += piece.size();
    };
    store_piece(bytes.first);
    std::ranges::for_each(bytes.rest, store_piece);
}

void Receiver::accept(Receive& receive, const OfferedPart& part, Bytes keys) {
    const std::size_t lacking = receive.wanted() - receive.received;
    // A sender that has offered nothing may have been short of pinned memory only for the moment.
    if (part.length == 0 || lacking == 0) return go_on(receive, can_fetch(receive));
    if (!can_fetch(receive) || part.route != receive.link->route) return go_on(receive, false);
    receive.fetches = 0;
    receive.has_failed_fetch = false;
    receive.fetched = receive.received;
    receive.offer_end = receive.received + std::min<std::size_t>(part.length, lacking);
    receive.remote = part.address - receive.received;
    if (!keys.empty()) {
        receive.keys = {static_cast<std::byte*>(outbox_.pool().take(keys.size())), keys.size()};
        std::ranges::copy(keys, receive.keys.begin());
    }
    queue_fetch(receive);
}

void Receiver::queue_fetch(Receive& receive) {
    receive.state = State::kFetchDue;
    receive.link->fetching.push_back(&receive);
    outbox_.mark_due(*receive.link);
}

// Ends the send if all has come, and otherwise asks for the rest.
void Receiver::go_on(Receive& receive, bool wants_offer) {
    drop_keys(receive);
    if (receive.received == receive.wanted()) {
        outbox_.send_control(*receive.link, Kind::kDone, {bytes_of(Done{receive.send, 0})});
        return finish(receive, Outcome::kDone);
    }
    receive.state = State::kPulling;
    const Pull pull{receive.send, receive.handle, receive.received, receive.wanted(), wants_offer ? 1U : 0U};
    outbox_.send_control(*receive.link, Kind::kPull, {bytes_of(pull)});
}

Fetch* Receiver::next_fetch(Link& link) {
    if (link.fetching.empty()) return nullptr;
    Receive& receive = *link.fetching.front();
    if (receive.is_staged && link.staged_fetches == link.most_staged_fetches) return nullptr;
    Fetch& fetch = *new (outbox_.pool().take(sizeof(Fetch) + receive.keys.size())) Fetch;
    fetch.kind = TransferKind::kGet;
    fetch.tag = static_cast<std::uint8_t>(Kind::kOffer);
    fetch.local = receive.buffer.data + receive.fetched;
    fetch.remote = receive.remote + receive.fetched;
    fetch.length = std::min({receive.offer_end - receive.fetched, std::max(kFirstChunkBytes, receive.fetched),
                             receive.most_fetch_bytes});
    fetch.sink = Fetch::Sink::kHost;
    if (receive.buffer.packer != nullptr) [[unlikely]] {
        fetch.sink = receive.is_staged ? Fetch::Sink::kStaged : Fetch::Sink::kGpu;
        fetch.bytes_that_fit = 0;
        if (receive.is_staged) ++link.staged_fetches;
    }
    fetch.link = &link;
    fetch.receive = receive.handle;
    fetch.key_bytes = receive.keys.size();
    std::ranges::copy(receive.keys, fetch.keys());
    ++receive.fetches;
    receive.fetched += fetch.length;
    if (receive.fetched == receive.offer_end) link.fetching.pop_front()->state = State::kFetching;
    return &fetch;
}

// Null if the receive has failed meanwhile.
Receive* Receiver::retire(Fetch& fetch) {
    Receive* const receive = receives_.find(fetch.receive);
    if (receive != nullptr) {
        --receive->fetches;
        receive->has_failed_fetch = receive->has_failed_fetch || fetch.failed;
    }
    if (fetch.sink == Fetch::Sink::kStaged) [[unlikely]] {
        --fetch.link->staged_fetches;
        outbox_.mark_due(*fetch.link);
    }
    outbox_.pool().give_back(&fetch, sizeof(Fetch) + fetch.key_bytes);
    return receive;
}

// A fetch that ends makes room to pin the next. If none is in flight, GPU memory is staged, and
// failing that the rest is copied.
void Receiver::on_fetch_put_off(Fetch& fetch) {
    const std::size_t length = fetch.length;
    const std::size_t fitting = fetch.sink == Fetch::Sink::kGpu ? fetch.bytes_that_fit : 0;
    Receive* const receive = retire(fetch);
    if (receive == nullptr) return;
    if (receive->state == State::kFetchDue) receive->link->fetching.pop_front();
    receive->state = State::kFetching;
    receive->fetched -= length;
    if (fitting != 0) {
        receive->most_fetch_bytes = fitting;
        return queue_fetch(*receive);
    }
    if (receive->fetches != 0) return;
    if (receive->buffer.packer != nullptr && !std::exchange(receive->is_staged, true)) {
        receive->most_fetch_bytes =
            std::min(receive->link->most_fetch_bytes, receive->link->most_staged_bytes);
        return queue_fetch(*receive);
    }
    if (!receive->has_failed_fetch) receive->received = receive->fetched;
    go_on(*receive, false);
}

void Receiver::on_fetched(Fetch& fetch) {
    if (fetch.sink == Fetch::Sink::kStaged && !fetch.failed) [[unlikely]] {
        // A receive that has failed meanwhile has given its buffer back to the program.
        if (Receive* const receive = receives_.find(fetch.receive))
            receive->buffer.packer->unpack(fetch.remote - receive->remote, {fetch.local, fetch.length});
    }
    Receive* const receive = retire(fetch);
    if (receive == nullptr || receive->state == State::kFetchDue) return;
    if (receive->fetched < receive->offer_end) return queue_fetch(*receive);
    if (receive->fetches != 0) return;
    if (!receive->has_failed_fetch) receive->received = receive->fetched;
    go_on(*receive, !receive->has_failed_fetch);
}

bool Receiver::on_offer(const OfferHead& head, Body keys) {
    Receive* const receive = receives_.find(head.receive);
    if (receive == nullptr) return true;  // it has failed meanwhile
    if (receive->state != State::kPulling || head.part.length == 0 || !are_keys(keys)) return false;
    accept(*receive, head.part, keys.first);
    return true;
}

bool Receiver::on_data(const DataHead& head, Body bytes) {
    Receive* const receive = receives_.find(head.receive);
    if (receive == nullptr) return true;
    const std::size_t size = bytes.size();
    if (receive->state != State::kPulling || size > receive->wanted() - receive->received ||
        head.offset > receive->wanted() - size)
        return false;
    store(*receive, head.offset, bytes);
    receive->received += size;
    if (receive->received == receive->wanted()) finish(*receive, Outcome::kDone);
    return true;
}

void Receiver::fail(Link& link) {
    while (!link.fetching.empty()) link.fetching.pop_front();
    receives_.for_each([&](Receive& receive) {
        if (receive.link == &link) finish(receive, Outcome::kPeerFailed);
    });
}

void Receiver::drop_keys(Receive& receive) {
    const std::span<std::byte> keys = std::exchange(receive.keys, {});
    if (!keys.empty()) outbox_.pool().give_back(keys.data(), keys.size());
}

void Receiver::finish(Receive& receive, Outcome outcome) {
    drop_keys(receive);
    receives_.remove(receive.handle);
    outbox_.count_under_way(*receive.link, -1);
    receive.outcome = outcome;
    outbox_.finish(receive);
}

}  // namespace btl_rdma::matching
