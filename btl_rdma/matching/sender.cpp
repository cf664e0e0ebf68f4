#include "btl_rdma/matching/sender.hpp"

#include <algorithm>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma::matching {
namespace {

using State = Send::State;

// A send's protocol is chosen only when the Host has room for it. Otherwise a flood of sends that were
// started together would all be eager, whatever their receiver said meanwhile.
constexpr std::size_t kMostQueuedBytes = 1 << 20;
constexpr std::size_t kMostQueuedPieces = 4;

std::size_t weight_of(const Parcel& parcel) { return sizeof(Parcel) + parcel.message.size(); }

bool awaits_receiver(const Send& send) {
    return send.state == State::kAwaitingReceiver || send.state == State::kStaged;
}

OfferedPart part_of(const Send& send, const std::byte* first) {
    if (send.offer.length == 0) return {0, 0, 0};
    return {reinterpret_cast<std::uintptr_t>(first), send.offer.length, send.link->route};
}

}  // namespace

void Sender::start(Send& send) {
    Link& link = *send.link;
    send.handle = sends_.add(send);
    send.state = State::kWaiting;
    send.parcels = 0;
    if (link.has_failed) return finish(send, Outcome::kPeerFailed);
    link.waiting.push_back(&send);
    link.update_opening();
    outbox_.mark_due(link);
}

Parcel* Sender::next_parcel(Link& link) {
    Parcel* parcel = nullptr;
    if (!link.control.empty()) {
        parcel = link.control.pop_front();
    } else if (!link.waiting.empty() && link.queued_bytes < kMostQueuedBytes) {
        parcel = &first_parcel(*link.waiting.pop_front());
    } else if (!link.streams.empty() && link.queued_pieces < kMostQueuedPieces) {
        parcel = &next_piece(*link.streams.pop_front());
    } else {
        return nullptr;
    }
    parcel->kind() == Kind::kData ? ++link.queued_pieces : link.queued_bytes += weight_of(*parcel);
    outbox_.count_under_way(link, 1);
    return parcel;
}

void Sender::retire(Parcel& parcel) {
    Link& link = *parcel.link;
    parcel.kind() == Kind::kData ? --link.queued_pieces : link.queued_bytes -= weight_of(parcel);
    outbox_.count_under_way(link, -1);
    Send* const send = sends_.find(parcel.send);
    if (send != nullptr && --send->parcels == 0 && send->state == State::kLeaving)
        finish(*send, Outcome::kDone);
    if (parcel.kind() == Kind::kOffer && !link.staging.sends.empty()) copy_ahead(*link.staging.sends.front());
    outbox_.free(parcel);
}

Parcel& Sender::first_parcel(Send& send) {
    Link& link = *send.link;
    const std::size_t size = send.buffer.size;
    const std::size_t named_bytes = send.named_by != nullptr ? sizeof(NamedHead) : 0;
    const std::size_t head_bytes = named_bytes + sizeof(Envelope) + (send.is_synchronous ? sizeof(Le64) : 0);
    const bool is_eager = head_bytes + size <= link.most_eager_bytes && !link.is_throttled();
    const Kind kind = !is_eager ? Kind::kRequest : send.is_synchronous ? Kind::kSynchronous : Kind::kEager;

    NamedHead named{};
    if (const Context* context = send.named_by; context != nullptr && context->name)
        named = {context->name->high, context->name->low, context->number, static_cast<std::uint32_t>(kind)};
    // The send's handle comes first, which is all of it that kSynchronous has.
    const RequestHead request{send.handle, size, part_of(send, send.buffer.data)};
    const std::size_t request_bytes = is_eager ? head_bytes - named_bytes - sizeof(Envelope) : sizeof request;
    Parcel& parcel = outbox_.make_parcel(link, named_bytes != 0 ? Kind::kNamed : kind,
                                         {bytes_of(named).first(named_bytes), bytes_of(send.envelope),
                                          bytes_of(request).first(request_bytes), send.offer.keys},
                                         is_eager && send.buffer.packer != nullptr ? size : 0);
    send.state = kind == Kind::kEager ? State::kLeaving : State::kAwaitingReceiver;
    if (kind == Kind::kEager) {
        parcel.send = send.handle;
        ++send.parcels;
    }
    parcel.message.is_urgent = !is_eager;
    if (is_eager && size != 0 && load(parcel, send, 0, size) != size)
        host_.end_job("Open MPI packed only a part of a message. Check its datatype");
    return parcel;
}

Parcel& Sender::next_piece(Send& send) {
    Link& link = *send.link;
    // A cut that splits a number of an array would overrun the stack of Open MPI's unpacking.
    const std::size_t most = (link.most_piece_bytes - sizeof(DataHead)) / kCutAlignment * kCutAlignment;
    // Packing cannot stop within a number, so what a truncating receiver does not want is dropped after it.
    const std::size_t size = std::min(most, send.buffer.size - send.offset);
    const DataHead head{send.receive, send.offset};
    Parcel& parcel =
        outbox_.make_parcel(link, Kind::kData, {bytes_of(head)}, send.buffer.packer != nullptr ? size : 0);
    const std::size_t loaded = load(parcel, send, send.offset, size);
    if (loaded == 0) host_.end_job("Open MPI packed no part of a message. Check its datatype");
    parcel.message = parcel.message.part(0, sizeof head + std::min(loaded, send.end - send.offset));
    parcel.send = send.handle;
    ++send.parcels;
    send.offset += loaded;
    if (send.offset < send.end) {
        link.streams.push_back(&send);
    } else {
        send.state = State::kLeaving;
    }
    return parcel;
}

// Packed bytes extend the head, which the transport never delivers in pieces.
std::size_t Sender::load(Parcel& parcel, Send& send, std::size_t offset, std::size_t size) {
    Message& message = parcel.message;
    if (send.buffer.packer == nullptr) {
        message.tail = {send.buffer.data + offset, size};
        return size;
    }
    const std::size_t packed = send.buffer.packer->pack(offset, {parcel.bytes() + message.head.size(), size});
    message.head = {parcel.bytes(), message.head.size() + packed};
    return packed;
}

bool Sender::on_pull(const Pull& pull) {
    Send* const send = sends_.find(pull.send);
    if (send == nullptr) return true;  // it has failed meanwhile
    Link& link = *send->link;
    if (!awaits_receiver(*send) || pull.offset >= pull.end || pull.end > send->buffer.size ||
        (pull.offset != 0 && !link.can_address(send->buffer)))
        return false;
    withdraw(*send);
    const bool is_staged = send->state == State::kStaged;
    if (is_staged && (pull.offset != send->offset || pull.end != send->end)) link.staging.bytes_ahead = 0;
    send->receive = pull.receive;
    send->offset = pull.offset;
    send->end = pull.end;
    const bool may_offer =
        pull.wants_offer != 0 && link.can_address(send->buffer) && pull.end > link.most_eager_bytes;
    if (is_staged) {
        if (may_offer && offer_staged(*send)) return true;
        leave_staging(link);
    } else if (may_offer) {
        const Bytes rest(send->buffer.data + pull.offset, pull.end - pull.offset);
        if (send->offer = host_.offer(link, rest); send->offer.length != 0) {
            send_offer(*send, rest.data());
            return true;
        }
        // What fits in one piece is not worth a further round trip.
        if (send->buffer.packer != nullptr && rest.size() > link.most_piece_bytes) {
            queue_for_staging(*send);
            return true;
        }
    }
    stream(*send);
    return true;
}

void Sender::send_offer(const Send& send, const std::byte* first) {
    const OfferHead head{send.receive, part_of(send, first)};
    outbox_.send_control(*send.link, Kind::kOffer, {bytes_of(head), send.offer.keys});
}

void Sender::stream(Send& send) {
    send.state = State::kStreaming;
    send.link->streams.push_back(&send);
    outbox_.mark_due(*send.link);
}

bool Sender::on_done(const Done& done) {
    Send* const send = sends_.find(done.send);
    if (send == nullptr) return true;
    if (!awaits_receiver(*send)) return false;
    if (send->state == State::kStaged) [[unlikely]] {
        withdraw(*send);
        leave_staging(*send->link);
    }
    finish(*send, done.is_refused != 0 ? Outcome::kRevoked : Outcome::kDone);
    return true;
}

void Sender::fail(Link& link) {
    link.has_failed = true;
    while (!link.waiting.empty()) link.waiting.pop_front();
    while (!link.streams.empty()) link.streams.pop_front();
    while (!link.staging.sends.empty()) link.staging.sends.pop_front();
    link.update_opening();
    sends_.for_each([&](Send& send) {
        if (send.link == &link) finish(send, Outcome::kPeerFailed);
    });
    stage_next(link);  // with no send in line, it gives the buffers back
}

void Sender::withdraw(Send& send) {
    if (send.offer.length != 0) host_.withdraw(*send.link, std::exchange(send.offer, {}));
}

void Sender::finish(Send& send, Outcome outcome) {
    withdraw(send);
    sends_.remove(send.handle);
    send.outcome = outcome;
    outbox_.finish(send);
}

}  // namespace btl_rdma::matching
