// MPI's point-to-point communication over any links. docs/architecture.md shows how the parts fit together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "btl_rdma/matching/context_table.hpp"
#include "btl_rdma/matching/held_store.hpp"
#include "btl_rdma/matching/receiver.hpp"
#include "btl_rdma/matching/sender.hpp"

namespace btl_rdma::matching {

struct EngineSettings {
    Threading threading = Threading::kSingle;
    std::uint64_t process = 0;  // what Host::find_link calls this process at the other end
    std::size_t unexpected_limit = 0;
};

// What a probe has found.
struct Probed {
    std::uint64_t key;
    std::size_t length;
    Held* claimed;  // for a matched probe
};

// The members change state under one lock, and leave all that may call back for `flush`, which must follow
// them. With Threading::kSingle there is no lock, and the user keeps the threads apart. Every `Mode` must be
// that of the settings. Running out of memory throws std::bad_alloc.
class Engine {
  public:
    Engine(Host& host, const EngineSettings& settings);

    void add(Context& context);
    void remove(Context& context);
    // Refuses the messages, held or still to come, for whose tags Host::is_revoked is true.
    void revoke(Context& context);
    // Stands in for `remove` where senders may still be waiting, as after a revocation. The context refuses
    // every message from now on, and must last as long as the engine.
    void retire(Context& context);
    // Ends all that waits for the other end, which has died.
    void fail(Link& link);
    // Null if the rank cannot be reached.
    Link* link_to(Context& context, std::uint32_t rank);

    // The inlined send path, which takes no lock and needs no `flush`. It returns true if the message is on
    // its way. Otherwise `send` must follow, with whatever `sequence` has been set to.
    template <Threading Mode>
    [[gnu::always_inline]] static bool send_now(Context& context, std::uint32_t rank, std::int32_t tag,
                                                Bytes payload, std::optional<std::uint32_t>& sequence) {
        Member* const member = context.find(rank);
        Link* const link = member != nullptr ? member->ready_link.load(std::memory_order_acquire) : nullptr;
        if (link == nullptr || payload.size() >= link->open_below.load(std::memory_order_relaxed))
            [[unlikely]] {
            return false;
        }
        const Envelope envelope{context.rank, static_cast<std::uint32_t>(tag), member->context,
                                sequence.emplace(member->take_sequence<Mode>())};
        return link->send_now(link->target, envelope, payload.data(), payload.size());
    }
    // `link` is from `link_to`.
    void send(Send& send, Link& link, Context& context, std::uint32_t rank, std::int32_t tag,
              std::optional<std::uint32_t> sequence);

    // Only after kMatched is `flush` needed. A receive that is kDone is not given to Host::complete.
    enum class Posting : std::uint8_t { kPosted, kDone, kMatched };
    template <Threading Mode>
    [[gnu::always_inline]] Posting post(Context& context, Receive& receive) {
        const LockFor<Mode> lock(mutex_);
        if (context.matcher.holds_any()) {
            if (Held* const held = context.find_held(receive.key)) return take_held(context, receive, *held);
        }
        context.matcher.post(receive);
        return Posting::kPosted;
    }
    // Has no effect on a receive that has been matched.
    void cancel(Context& context, Receive& receive);

    // Needs no `flush`. A message that is claimed is for `receive_claimed` alone.
    template <Threading Mode>
    [[gnu::always_inline]] std::optional<Probed> probe(Context& context, std::uint64_t key, bool claims) {
        const LockFor<Mode> lock(mutex_);
        Held* const held = context.matcher.holds_any() ? context.find_held(key) : nullptr;
        if (held == nullptr) return std::nullopt;
        if (claims) context.matcher.release(*held);
        return Probed{held->key, held->length, claims ? held : nullptr};
    }
    void receive_claimed(Context& context, Receive& receive, Held& claimed);

    // The inlined receive path, for a kEager message that comes in its turn. If the message is expected, it
    // calls `complete(Receive&)` in place of Host::complete. It needs no `flush`. False has no effect, and
    // `on_message` must then follow.
    template <Threading Mode, class Complete>
    [[gnu::always_inline]] bool on_eager(Envelope envelope, Bytes payload, const Complete& complete) {
        LockFor<Mode> lock(mutex_);
        Context* const context = contexts_.find(envelope.context);
        Member* const member = context != nullptr && envelope.source < context->size()
                                   ? context->find(envelope.source)
                                   : nullptr;
        if (member == nullptr || member->received != envelope.sequence || member->early != 0) [[unlikely]] {
            return false;
        }
        const std::uint64_t key = key_of(envelope.source, envelope.tag);
        Receive* const receive = context->matcher.take_receive(key);
        if (receive == nullptr) return hold_eager(*context, *member, key, payload);
        ++member->received;
        lock.unlock();
        receive->key = key;
        store_eager(*receive, payload);
        complete(*receive);
        return true;
    }
    // Any message. The service thread passes the direct link that it came by, and others pass null.
    void on_message(Kind kind, Pieces message, Link* from = nullptr);
    void on_sent(Parcel& parcel);
    void on_fetched(Fetch& fetch);

    // Sends and reads what is due, and gives the operations that have ended to the Host. The service thread
    // uses only direct links, and leaves the rest for an application thread's next call.
    void flush(const ServiceGuard* service = nullptr);
    // Any thread may ask these two.
    [[nodiscard]] bool needs_flush() const { return outbox_.is_pending(); }
    [[nodiscard]] bool is_busy() const { return outbox_.is_busy(); }

  private:
    class Lock;

    [[gnu::always_inline]] static void store_eager(Receive& receive, Bytes payload) {
        receive.length = payload.size();
        receive.outcome = Outcome::kDone;
        if (receive.buffer.packer != nullptr) [[unlikely]] {
            return receive.buffer.packer->unpack(0, payload.first(receive.wanted()));
        }
        copy_any(receive.buffer.data, payload.data(), receive.wanted());
    }
    bool hold_eager(Context& context, Member& member, std::uint64_t key, Bytes payload);
    Posting take_held(Context& context, Receive& receive, Held& held);
    void start(Context& context, Receive& receive, Held& held, Link* from);

    bool parse(Kind kind, Pieces message, Link* from);
    bool on_named(Pieces message, Link* from);
    bool on_throttle(const Throttle& throttle);
    bool arrive(Context& context, Kind kind, const Envelope& envelope, Body body, Link* from);
    void match_early(Context& context, std::uint32_t source, Link* from);
    bool refuses(Context& context, const Held& held);
    void refuse_held(Context& context);
    void hold(Context& context, Held& held, Link* from);
    void refuse(Context& context, Held& held, Link* from);
    Link* link_of(Context& context, std::uint32_t rank, Link* known);

    [[gnu::always_inline]] inline void pump(Lock& lock, Link& link, const ServiceGuard* service);
    void take_back(Parcel& parcel);

    ContextTable contexts_;
    Mutex mutex_;
    const Threading threading_;
    Host& host_;
    Outbox outbox_;
    HeldStore store_;
    Sender sender_;
    Receiver receiver_;
};

// The engine's lock, where the threading mode is not known at compile time.
class Engine::Lock {
  public:
    explicit Lock(Engine& engine)
        : mutex_(engine.threading_ == Threading::kMultiple ? &engine.mutex_ : nullptr) {
        lock();
    }
    ~Lock() { unlock(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    template <class Call>
    [[gnu::always_inline]] auto without(const Call& call) {
        unlock();
        const auto result = call();
        lock();
        return result;
    }

  private:
    [[gnu::always_inline]] void lock() {
        if (mutex_ != nullptr) mutex_->lock();
    }
    [[gnu::always_inline]] void unlock() {
        if (mutex_ != nullptr) mutex_->unlock();
    }

    Mutex* mutex_;
};

}  // namespace btl_rdma::matching
