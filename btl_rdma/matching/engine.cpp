// What the engine does for its user's calls. arrivals.cpp has what it does for messages.
#include "btl_rdma/matching/engine.hpp"

namespace btl_rdma::matching {

Engine::Engine(Host& host, const EngineSettings& settings)
    : threading_(settings.threading),
      host_(host),
      store_(outbox_, settings.unexpected_limit, settings.process),
      sender_(host, outbox_),
      receiver_(outbox_) {}

void Engine::add(Context& context) {
    const Lock lock(*this);
    for (const ContextTable::Stray& stray : contexts_.add(context)) {
        const Bytes message(stray.message);
        parse(stray.kind, {&message, 1}, nullptr);
    }
}

void Engine::remove(Context& context) {
    const Lock lock(*this);
    contexts_.remove(context);
    context.matcher.for_each_held([&](Held& held) {
        context.matcher.release(held);
        store_.free(held);
    });
    context.early.take_all([&](Held& held) { store_.free(held); });
}

void Engine::revoke(Context& context) {
    const Lock lock(*this);
    context.is_revoked = true;
    refuse_held(context);
}

void Engine::retire(Context& context) {
    const Lock lock(*this);
    context.is_retired = true;
    contexts_.retire(context);
    refuse_held(context);
}

void Engine::refuse_held(Context& context) {
    context.matcher.for_each_held([&](Held& held) {
        if (!refuses(context, held)) return;
        context.matcher.release(held);
        refuse(context, held, nullptr);
    });
}

void Engine::fail(Link& link) {
    const Lock lock(*this);
    sender_.fail(link);
    receiver_.fail(link);
}

Link* Engine::link_to(Context& context, std::uint32_t rank) {
    const Lock lock(*this);
    return link_of(context, rank, nullptr);
}

Link* Engine::link_of(Context& context, std::uint32_t rank, Link* known) {
    Member& member = context.member(rank);
    if (member.link == nullptr) member.link = known != nullptr ? known : host_.link_to(context, rank);
    if (member.is_context_known) member.ready_link.store(member.link, std::memory_order_release);
    return member.link;
}

void Engine::send(Send& send, Link& link, Context& context, std::uint32_t rank, std::int32_t tag,
                  std::optional<std::uint32_t> sequence) {
    // Pinning takes long, so it is done before the lock is taken.
    const Buffer& buffer = send.buffer;
    const bool is_offered =
        sizeof(Envelope) + buffer.size > link.most_eager_bytes && link.can_address(buffer);
    send.offer = is_offered ? host_.offer(link, {buffer.data, buffer.size}) : Offer{};
    const Lock lock(*this);
    Member& member = context.member(rank);
    send.link = &link;
    send.envelope = {context.rank, static_cast<std::uint32_t>(tag), member.context,
                     sequence ? *sequence : member.take_sequence<Threading::kMultiple>()};
    send.named_by = member.is_context_known ? nullptr : &context;
    sender_.start(send);
}

Engine::Posting Engine::take_held(Context& context, Receive& receive, Held& held) {
    context.matcher.release(held);
    receive.is_posted = false;
    if (held.kind != Kind::kEager || store_.throttles_any()) [[unlikely]] {
        start(context, receive, held, nullptr);
        return Posting::kMatched;
    }
    receive.key = held.key;
    store_eager(receive, {held.body(), held.body_bytes});
    store_.free(held);
    return Posting::kDone;
}

void Engine::receive_claimed(Context& context, Receive& receive, Held& claimed) {
    const Lock lock(*this);
    receive.is_posted = false;
    start(context, receive, claimed, nullptr);
}

void Engine::start(Context& context, Receive& receive, Held& held, Link* from) {
    receive.key = held.key;
    receive.length = held.length;
    receiver_.start(receive, held.kind, {{held.body(), held.body_bytes}, {}},
                    held.kind != Kind::kEager ? link_of(context, source_of(held.key), from) : nullptr);
    store_.free(held);
}

void Engine::cancel(Context& context, Receive& receive) {
    const Lock lock(*this);
    if (!receive.is_posted) return;
    context.matcher.unpost(receive);
    receive.length = 0;
    receive.outcome = Outcome::kCancelled;
    outbox_.finish(receive);
}

void Engine::on_sent(Parcel& parcel) {
    const Lock lock(*this);
    Link& link = *parcel.link;
    take_back(parcel);
    if (!link.waiting.empty() || !link.streams.empty()) outbox_.mark_due(link);
}

void Engine::take_back(Parcel& parcel) {
    if (parcel.failed && !parcel.link->has_failed) {
        sender_.fail(*parcel.link);
        receiver_.fail(*parcel.link);
    }
    sender_.retire(parcel);
}

void Engine::on_fetched(Fetch& fetch) {
    const Lock lock(*this);
    receiver_.on_fetched(fetch);
}

void Engine::flush(const ServiceGuard* service) {
    Lock lock(*this);
    const auto complete = [&](auto& operation) {
        lock.without([&] {
            host_.complete(operation);
            return true;
        });
    };
    for (;;) {
        if (!outbox_.direct_links.empty()) {
            pump(lock, *outbox_.direct_links.pop_front(), service);
        } else if (service != nullptr) {
            return;
        } else if (!outbox_.other_links.empty()) {
            pump(lock, *outbox_.other_links.pop_front(), service);
        } else if (!outbox_.receives.empty()) {
            complete(*outbox_.receives.pop_front());
        } else if (!outbox_.sends.empty()) {
            complete(*outbox_.sends.pop_front());
        } else {
            return outbox_.set_pending(false);
        }
    }
}

// One call at a time feeds a link, which keeps the pieces of a stream in order. It also takes what other
// threads, and calls from inside the Host, add meanwhile.
void Engine::pump(Lock& lock, Link& link, const ServiceGuard* service) {
    link.is_due = false;
    if (std::exchange(link.is_pumping, true)) return;
    for (;;) {
        if (Parcel* const parcel = sender_.next_parcel(link)) {
            if (link.has_failed || lock.without([&] { return host_.send(*parcel, service); }))
                take_back(*parcel);
        } else if (Fetch* const fetch = receiver_.next_fetch(link)) {
            if (!lock.without([&] { return host_.fetch(*fetch, service); }))
                receiver_.on_fetch_put_off(*fetch);
        } else {
            break;
        }
    }
    link.is_pumping = false;
    link.update_opening();
}

}  // namespace btl_rdma::matching
