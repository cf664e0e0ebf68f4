#include "btl_rdma/mca/pml/direct_route.hpp"

#include "btl_rdma/mca/pml/arrival.hpp"

namespace btl_rdma::pml {
namespace {

using matching::Fetch;
using matching::Kind;
using matching::Parcel;

// Beyond this, a rank that is outside MPI leaves eager messages to the transport, which pauses their senders.
constexpr std::size_t kMostEagerBytesWhileAway = 4 << 20;

void end_fetch(Fetch& fetch) {
    if (fetch.sink == Fetch::Sink::kStaged) [[unlikely]] {
        std::byte* const buffer = fetch.local;
        engine().on_fetched(fetch);
        return state().transport->give_back_staging_buffer(buffer);
    }
    state().transport->end_fetch(fetch);
    engine().on_fetched(fetch);
}

template <Threading Mode>
void on_eager(const std::byte* message, std::size_t size) noexcept {
    constexpr std::size_t kHead = sizeof(matching::Envelope);
    if (size >= kHead && take_eager<Mode>(message, {message + kHead, size - kHead})) [[likely]] {
        return;
    }
    const Bytes whole(message, size);
    take_message(matching::kEagerTag, {&whole, 1});
}

void on_sent(Outgoing& outgoing) noexcept {
    const EngineCall call;
    engine().on_sent(static_cast<Parcel&>(outgoing));
}

void on_transferred(Transfer& transfer) noexcept {
    const EngineCall call;
    end_fetch(static_cast<Fetch&>(transfer));
}

}  // namespace

// What cannot be pinned whole is offered in parts.
matching::Offer DirectRoute::offer(Bytes bytes) {
    const Keys* keys = transport_.register_source(peer_, bytes);
    if (keys == nullptr && bytes.size() > most_fetch_bytes) {
        bytes = bytes.first(most_fetch_bytes);
        keys = transport_.register_source(peer_, bytes);
    }
    if (keys == nullptr) return {};
    return {bytes.size(), const_cast<Keys*>(keys), bytes_of(*keys).first(kPublishedKeyBytes)};
}

void DirectRoute::withdraw(const matching::Offer& offer) {
    transport_.release(static_cast<const Keys*>(offer.registration));
}

bool DirectRoute::send(Parcel& parcel, const ServiceGuard* service) {
    return transport_.send(peer_, parcel, service);
}

bool DirectRoute::fetch(Fetch& fetch, const ServiceGuard* service) {
    return transport_.fetch(peer_, fetch, service);
}

void DirectRoute::give_up() { transport_.give_up(peer_, "Open MPI reports that it has died"); }

PmlUpcalls upcalls_for(Threading threading) {
    return {threading == Threading::kSingle ? on_eager<Threading::kSingle> : on_eager<Threading::kMultiple>,
            take_message, on_sent, on_transferred};
}

bool EngineAssistant::on_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
    if (!matching::is_matching_tag(tag) || peer.name.is_loopback()) return false;
    const std::uint32_t polls = state().polls.load(std::memory_order_relaxed);
    if (std::exchange(polls_seen_, polls) != polls) eager_bytes_ = 0;
    if (const auto kind = static_cast<Kind>(tag); kind == Kind::kEager || kind == Kind::kNamed) {
        if (eager_bytes_ > kMostEagerBytesWhileAway) return false;
        eager_bytes_ += sizeof(matching::Held) + bytes.size();
    }
    Route* const route = state().host.route_from(peer);
    if (route != nullptr) engine().on_message(static_cast<Kind>(tag), {&bytes, 1}, route);
    return route != nullptr;
}

bool EngineAssistant::on_sent(Outgoing& outgoing) {
    if (!matching::is_matching_tag(outgoing.message.tag)) return false;
    engine().on_sent(static_cast<Parcel&>(outgoing));
    return true;
}

bool EngineAssistant::on_transferred(Transfer& transfer) {
    if (!matching::is_matching_tag(transfer.tag)) return false;
    end_fetch(static_cast<Fetch&>(transfer));
    return true;
}

void EngineAssistant::go_on(const ServiceGuard& proof) { engine().flush(&proof); }

bool EngineAssistant::is_busy() const { return engine().is_busy(); }

}  // namespace btl_rdma::pml
