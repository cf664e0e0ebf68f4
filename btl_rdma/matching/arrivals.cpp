// What the engine does for the messages that arrive. It trusts nothing in them.
#include "btl_rdma/matching/engine.hpp"

namespace btl_rdma::matching {
namespace {

Body body_of(Pieces message) { return {message.front(), message.subspan(1)}; }

}  // namespace

bool Engine::hold_eager(Context& context, Member& member, std::uint64_t key, Bytes payload) {
    if (context.is_revoked || !store_.has_room_for(payload.size())) [[unlikely]] {
        return false;
    }
    ++member.received;
    Held& held = store_.make(Kind::kEager, key, payload.size(), payload.size());
    context.matcher.hold(held, member.held);
    copy_any(held.body(), payload.data(), payload.size());
    return true;
}

void Engine::on_message(Kind kind, Pieces message, Link* from) {
    const Lock lock(*this);
    if (message.empty() || !parse(kind, message, from)) {
        host_.end_job("a malformed message of kind " + std::to_string(static_cast<int>(kind)) +
                      " arrived. Check that all hosts have the same version of the plugin");
    }
}

// False for a message that no peer can mean.
bool Engine::parse(Kind kind, Pieces message, Link* from) {
    Body body = body_of(message);
    const auto with_head = [&body]<class Head>(std::optional<Head> head, const auto& take) {
        return head && take(*head, body);
    };
    switch (kind) {
        case Kind::kEager:
        case Kind::kSynchronous:
        case Kind::kRequest:
            return with_head(body.take<Envelope>(), [&](const Envelope& envelope, Body rest) {
                if (Context* const context = contexts_.find_also_retired(envelope.context))
                    return arrive(*context, kind, envelope, rest, from);
                contexts_.keep({envelope.context, std::nullopt, kind, joined(message)});
                return payload_length(kind, rest).has_value();
            });
        case Kind::kNamed:
            return on_named(message, from);
        case Kind::kPull:
            return with_head(body.take<Pull>(),
                             [&](const Pull& pull, Body) { return sender_.on_pull(pull); });
        case Kind::kOffer:
            return with_head(body.take<OfferHead>(), [&](const OfferHead& head, Body keys) {
                return receiver_.on_offer(head, keys);
            });
        case Kind::kData:
            return with_head(body.take<DataHead>(), [&](const DataHead& head, Body bytes) {
                return receiver_.on_data(head, bytes);
            });
        case Kind::kDone:
            return with_head(body.take<Done>(),
                             [&](const Done& done, Body) { return sender_.on_done(done); });
        case Kind::kThrottle:
            return with_head(body.take<Throttle>(),
                             [&](const Throttle& news, Body) { return on_throttle(news); });
    }
    return false;
}

bool Engine::on_named(Pieces message, Link* from) {
    Body body = body_of(message);
    const auto head = body.take<NamedHead>();
    const auto envelope = body.take<Envelope>();
    if (!head || !envelope || head->kind > kLastTag) return false;
    const ContextName name{head->name_high, head->name_low};
    const auto kind = static_cast<Kind>(std::uint32_t{head->kind});
    const bool is_introduction = kind == Kind::kNamed;
    Context* const context = contexts_.find(name);
    if (context == nullptr) {
        // An introduction answers a message, so its context has been freed.
        if (!is_introduction) contexts_.keep({0, name, Kind::kNamed, joined(message)});
        return is_introduction || payload_length(kind, body);
    }
    if (envelope->source >= context->size()) return false;
    Member& member = context->member(envelope->source);
    if (!member.is_context_known) member.context = head->context;
    member.is_context_known = true;
    Link* const link = link_of(*context, envelope->source, from);
    if (is_introduction) return true;
    if (link != nullptr && !std::exchange(member.has_been_introduced_to, true)) {
        const NamedHead own{name.high, name.low, context->number, static_cast<std::uint32_t>(Kind::kNamed)};
        outbox_.send_control(*link, Kind::kNamed,
                             {bytes_of(own), bytes_of(Envelope{context->rank, 0, 0, 0})});
    }
    return arrive(*context, kind, *envelope, body, from);
}

bool Engine::on_throttle(const Throttle& throttle) {
    Link* const link = host_.find_link(throttle.process);
    if (link == nullptr) return false;
    link->throttle_heard = std::max<std::uint64_t>(link->throttle_heard, throttle.generation);
    link->update_opening();
    return true;
}

bool Engine::arrive(Context& context, Kind kind, const Envelope& envelope, Body body, Link* from) {
    const std::optional<std::size_t> length = payload_length(kind, body);
    const std::uint32_t source = envelope.source;
    if (!length || source >= context.size() || static_cast<std::int32_t>(std::uint32_t{envelope.tag}) == kAny)
        return false;
    Member& member = context.member(source);
    const std::uint64_t key = key_of(source, envelope.tag);
    const bool is_next = envelope.sequence == member.received;
    if (is_next) ++member.received;

    if (Receive* const receive = is_next ? context.matcher.take_receive(key) : nullptr) {
        receive->key = key;
        receive->length = *length;
        receiver_.start(*receive, kind, body,
                        kind != Kind::kEager ? link_of(context, source, from) : nullptr);
    } else {
        const std::size_t body_bytes = body.size();
        Link* const flooder = store_.has_room_for(body_bytes) ? nullptr : link_of(context, source, from);
        if (flooder != nullptr) store_.throttle(*flooder);
        Held& held =
            store_.make(kind, is_next ? key : key_of(source, envelope.sequence), *length, body_bytes);
        body.copy_to(held.body());
        if (is_next) {
            hold(context, held, from);
        } else {
            held.tag = tag_of(key);
            context.early.push(held);
            ++member.early;
        }
    }
    if (is_next && member.early != 0) match_early(context, source, from);
    return true;
}

void Engine::match_early(Context& context, std::uint32_t source, Link* from) {
    Member& member = context.member(source);
    for (Held** place = nullptr; *(place = context.early.find(key_of(source, member.received))) != nullptr;) {
        Held& held = context.early.pop(place);
        --member.early;
        ++member.received;
        held.key = key_of(source, held.tag);
        Receive* const receive = context.matcher.take_receive(held.key);
        receive != nullptr ? start(context, *receive, held, from) : hold(context, held, from);
    }
}

bool Engine::refuses(Context& context, const Held& held) {
    return context.is_retired || (context.is_revoked && host_.is_revoked(context, tag_of(held.key)));
}

void Engine::hold(Context& context, Held& held, Link* from) {
    if (refuses(context, held)) return refuse(context, held, from);
    context.matcher.hold(held, context.member(source_of(held.key)).held);
}

void Engine::refuse(Context& context, Held& held, Link* from) {
    if (held.kind != Kind::kEager)
        receiver_.refuse({{held.body(), held.body_bytes}, {}}, link_of(context, source_of(held.key), from));
    store_.free(held);
}

}  // namespace btl_rdma::matching
