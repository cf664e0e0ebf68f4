#include "test/unit/matching_sequence.hpp"

#include <algorithm>
#include <bitset>
#include <climits>
#include <list>

#include "test/unit/matching_network.hpp"

namespace btl_rdma::matching::fake {
namespace {

struct Sent : Sending {
    using Sending::Sending;
    std::int32_t source = 0;
    std::int32_t tag = 0;
    bool has_arrived = false;
    bool is_matched = false;
};

struct Pattern {
    std::int32_t source;
    std::int32_t tag;

    [[nodiscard]] bool suits(const Sent& message) const {
        return (source == kAny || source == message.source) &&
               (tag == kAny ? message.tag >= 0 : tag == message.tag);
    }
};

struct Mailbox;

struct Wanted : Receiving {
    Wanted(Mailbox& owner, Pattern wish, std::size_t room, bool is_packed)
        : Receiving(wish.source, wish.tag, room, is_packed), mailbox(owner), pattern(wish) {}
    Mailbox& mailbox;
    Pattern pattern;
    const Sent* message = nullptr;
};

// MPI's rules for one rank of one communicator, as plainly as they can be written.
class Reference {
  public:
    void send(Sent& message) { sent_.at(message.source).push_back(&message); }
    // The source's message with that index has come. False if it must wait for an earlier one.
    bool arrive(std::uint32_t source, std::size_t index) {
        const std::vector<Sent*>& sent = sent_.at(source);
        insist(!std::exchange(sent.at(index)->has_arrived, true), "a message arrives once");
        std::size_t& next = next_[source];
        while (next < sent.size() && sent[next]->has_arrived) offer(*sent[next++]);
        return next > index;
    }
    void post(Wanted& receive) {
        Sent* const message = find(receive.pattern, true);
        message != nullptr ? match(receive, *message) : posted.push_back(&receive);
    }
    bool cancel(Wanted& receive) { return std::erase(posted, &receive) != 0; }
    Sent* find(Pattern pattern, bool takes) {
        for (Sent* const message : unexpected) {
            if (!pattern.suits(*message)) continue;
            if (takes) std::erase(unexpected, message);
            return message;
        }
        return nullptr;
    }
    static void match(Wanted& receive, Sent& message) {
        receive.message = &message;
        message.is_matched = true;
    }

    std::vector<Wanted*> posted;
    std::vector<Sent*> unexpected;

  private:
    void offer(Sent& message) {
        for (Wanted* const receive : posted) {
            if (!receive->pattern.suits(message)) continue;
            std::erase(posted, receive);
            return match(*receive, message);
        }
        unexpected.push_back(&message);
    }

    std::array<std::vector<Sent*>, kProcesses> sent_;
    std::array<std::size_t, kProcesses> next_{};
};

// One rank of one communicator. Its context is made at its first call, so messages may be there before.
struct Mailbox {
    Process* process = nullptr;
    std::uint32_t rank = 0;
    bool is_named = false;
    Context* context = nullptr;
    Reference reference;

    [[nodiscard]] std::uint32_t number() const { return is_named ? 2 + rank : 1; }
    Context& open() {
        const auto name = is_named ? std::optional(ContextName{7, 9}) : std::nullopt;
        return context != nullptr ? *context : *(context = &process->add_context(number(), name));
    }
};

enum Sight : std::uint8_t {
    kOutOfOrder,
    kAheadOfContext,
    kAnySourceMatch,
    kAnyTagMatch,
    kTruncation,
    kCancelled,
    kCancelledTooLate,
    kProbeHit,
    kProbeMiss,
    kClaim,
    kRead,
    kFailedRead,
    kServiceThread,
    kFirstKind,
};
constexpr std::array kSightNames{"out of order",
                                 "ahead of its context",
                                 "any source",
                                 "any tag",
                                 "truncation",
                                 "cancelled",
                                 "cancelled too late",
                                 "probe hit",
                                 "probe miss",
                                 "matched probe",
                                 "read",
                                 "failed read",
                                 "service thread",
                                 "kEager",
                                 "kSynchronous",
                                 "kRequest",
                                 "kNamed",
                                 "kPull",
                                 "kOffer",
                                 "kData",
                                 "kDone",
                                 "kThrottle"};
using Sights = std::bitset<kSightNames.size()>;

class Sequence final : private Observer {
  public:
    Sequence(std::uint32_t seed, const ServiceGuard& service)
        : dice_(seed),
          network_({.threading = seed % 2 == 0 ? Threading::kSingle : Threading::kMultiple,
                    .unexpected_limit = dice_.one_in(4) ? dice_.below(600) : SIZE_MAX,
                    .dice = &dice_,
                    .service = &service,
                    .observer = this}),
          // A few are long, with enough keys for the matcher's tables to grow.
          is_long_(dice_.one_in(200)),
          prefers_named_(dice_.one_in(4)) {
        for (std::uint32_t i = 0; i < mailboxes_.size(); ++i)
            mailboxes_[i] = {&network_[i % kProcesses], i % kProcesses, i >= kProcesses, nullptr, {}};
    }

    Sights run() {
        const std::uint32_t pace = 1 + dice_.below(6);
        for (std::uint32_t calls = is_long_ ? 300 : 4 + dice_.below(16); calls > 0; --calls) {
            call();
            for (std::uint32_t events = dice_.below(pace + 1); events > 0 && network_.step();) --events;
        }
        finish();
        Tally& tally = network_.tally;
        sights_[kRead] = tally.fetches != 0;
        sights_[kFailedRead] = tally.failed_fetches != 0;
        sights_[kServiceThread] = tally.events_on_service_thread != 0;
        for (std::size_t i = 0; i < tally.packets.size(); ++i)
            sights_[kFirstKind + i] = tally.packets[i] != 0;
        return sights_;
    }

  private:
    struct Claim {
        Mailbox* mailbox;
        Probed found;
        Sent* message;
    };

    Mailbox& mailbox_of(std::uint32_t rank, bool is_named) {
        return mailboxes_.at(rank + (is_named ? kProcesses : 0));
    }
    // Most calls concern one mailbox and a few tags, so that they compete.
    Mailbox& some_mailbox() {
        const std::uint32_t rank = dice_.one_in(8) ? 1 : 0;
        return mailbox_of(rank, prefers_named_ != dice_.one_in(8));
    }
    std::int32_t some_tag() {
        constexpr std::array kTags{0, 0, 0, 0, 1, 1, INT_MAX, -2};
        return is_long_ ? static_cast<std::int32_t>(dice_.below(12)) : kTags[dice_.below(kTags.size())];
    }
    std::uint32_t some_source() { return dice_.one_in(2) ? 1 : dice_.below(kProcesses); }
    Pattern some_pattern() {
        return {dice_.one_in(3) ? kAny : static_cast<std::int32_t>(some_source()),
                dice_.one_in(3) ? kAny : some_tag()};
    }
    std::size_t some_size() { return dice_.one_in(12) ? 0 : dice_.below(dice_.one_in(3) ? kMostBytes : 100); }
    Wanted& make_receive(Mailbox& mailbox, Pattern pattern) {
        const std::size_t room = dice_.one_in(4) ? some_size() : kMostBytes;
        return receives_.emplace_back(mailbox, pattern, room, dice_.one_in(4));
    }

    void call() {
        const std::uint32_t choice = dice_.below(16);
        if (choice < 7) return send(some_mailbox());
        Mailbox& mailbox = some_mailbox();
        if (choice < 11) return post(mailbox, some_pattern());
        if (choice < 14) return probe(mailbox, dice_.one_in(2));
        if (choice == 14 && !claims_.empty()) return receive_claimed();
        if (!receives_.empty()) cancel(*std::next(receives_.begin(), dice_.below(receives_.size())));
    }

    void send(Mailbox& to) {
        Mailbox& from = mailbox_of(some_source(), to.is_named);
        const SendOptions options{dice_.one_in(4), dice_.one_in(4)};
        Sent& message = sends_.emplace_back(some_size(), sends_.size(), options);
        message.source = static_cast<std::int32_t>(from.rank);
        message.tag = some_tag();
        to.reference.send(message);
        from.process->send(from.open(), to.rank, message.tag, message);
    }

    void post(Mailbox& mailbox, Pattern pattern) {
        Wanted& receive = make_receive(mailbox, pattern);
        mailbox.reference.post(receive);
        mailbox.process->post(mailbox.open(), receive);
    }

    void probe(Mailbox& mailbox, bool claims) {
        const Pattern pattern = some_pattern();
        Sent* const message = mailbox.reference.find(pattern, claims);
        const auto found = mailbox.process->probe(mailbox.open(), pattern.source, pattern.tag, claims);
        insist(found.has_value() == (message != nullptr), "a probe finds a message just if there is one");
        sights_.set(!found ? kProbeMiss : claims ? kClaim : kProbeHit);
        if (!found || message == nullptr) return;
        insist(found->key == key_of(message->source, message->tag) && found->length == message->buffer.size,
               "a probe finds the oldest message that suits it");
        if (claims) claims_.push_back({&mailbox, *found, message});
    }

    void receive_claimed() {
        std::swap(claims_.back(), claims_[dice_.below(claims_.size())]);
        const auto [mailbox, found, message] = claims_.back();
        claims_.pop_back();
        Wanted& receive = make_receive(*mailbox, {message->source, message->tag});
        Reference::match(receive, *message);
        mailbox->process->receive_claimed(mailbox->open(), receive, found);
    }

    void cancel(Wanted& receive) {
        const bool is_in_time = receive.mailbox.reference.cancel(receive);
        if (!receive.has_ended) sights_.set(is_in_time ? kCancelled : kCancelledTooLate);
        receive.mailbox.process->cancel(receive.mailbox.open(), receive);
        insist(!is_in_time || receive.has_ended, "a receive that is cancelled ends at once");
    }

    void finish() {
        network_.settle();
        for (const Wanted& receive : receives_)
            insist(receive.has_ended || receive.message == nullptr,
                   "a matched receive needs no further call");
        while (!claims_.empty()) receive_claimed();
        for (Mailbox& mailbox : mailboxes_) {
            Reference& reference = mailbox.reference;
            while (!reference.posted.empty()) cancel(*reference.posted.back());
            while (!reference.unexpected.empty()) {
                const Sent& message = *reference.unexpected[dice_.below(reference.unexpected.size())];
                post(mailbox, {dice_.one_in(2) ? kAny : message.source, message.tag});
            }
        }
        network_.settle();
        for (const Sent& message : sends_) insist(message.has_ended && message.is_matched, "every send ends");
        for (const Wanted& receive : receives_) check(receive);
        for (std::uint32_t rank = 0; rank < kProcesses; ++rank) {
            insist(network_[rank].is_at_rest(), "nothing is left under way");
            insist(!network_[rank].is_throttled_by(0) && !network_[rank].is_throttled_by(1),
                   "no throttle is left");
        }
    }

    static void check(const Wanted& receive) {
        const Sent* const message = receive.message;
        if (message == nullptr) {
            return insist(receive.has_ended_as(Outcome::kCancelled) && receive.is_untouched_from(0) &&
                              std::ranges::count(receive.mailbox.reference.posted, &receive) == 0,
                          "a receive ends without a message only if it is cancelled");
        }
        insist(receive.key == key_of(message->source, message->tag) && receive.holds(*message),
               "a receive has the message that the reference gives it");
    }

    void on_arrival(const Packet& packet) override {
        Body body{packet.bytes, {}};
        const auto named = packet.kind == Kind::kNamed ? body.take<NamedHead>() : std::nullopt;
        const Kind kind = named ? static_cast<Kind>(std::uint32_t{named->kind}) : packet.kind;
        const auto envelope = kind <= Kind::kRequest ? body.take<Envelope>() : std::nullopt;
        if (!envelope) return;
        Mailbox& mailbox = mailbox_of(packet.to, named || envelope->context != 1);
        if (mailbox.context == nullptr) sights_.set(kAheadOfContext);
        if (!mailbox.reference.arrive(packet.from, envelope->sequence)) sights_.set(kOutOfOrder);
    }

    void on_end(Sending& send) override {
        insist(send.outcome == Outcome::kDone, "a send succeeds");
        insist(!send.is_synchronous || static_cast<Sent&>(send).is_matched,
               "a synchronous send waits for its receive");
    }

    void on_end(Receiving& ended) override {
        const auto& receive = static_cast<Wanted&>(ended);
        check(receive);
        if (receive.message == nullptr) return;
        if (receive.pattern.source == kAny) sights_.set(kAnySourceMatch);
        if (receive.pattern.tag == kAny) sights_.set(kAnyTagMatch);
        if (receive.length > receive.buffer.size) sights_.set(kTruncation);
    }

    static constexpr std::size_t kMostBytes = 350;

    Dice dice_;
    std::list<Sent> sends_;
    std::list<Wanted> receives_;
    Network network_;
    const bool is_long_;
    const bool prefers_named_;
    std::array<Mailbox, 2 * kProcesses> mailboxes_;
    std::vector<Claim> claims_;
    Sights sights_;
};

}  // namespace

std::map<std::string, std::size_t> compare_sequences(std::uint32_t count, const ServiceGuard& service) {
    std::array<std::size_t, kSightNames.size()> counts{};
    for (std::uint32_t seed = 0; seed < count; ++seed) {
        try {
            const Sights sights = Sequence(seed, service).run();
            for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += sights[i] ? 1 : 0;
        } catch (const std::exception& error) {
            throw std::runtime_error("seed " + std::to_string(seed) + ": " + error.what());
        }
    }
    std::map<std::string, std::size_t> named;
    for (std::size_t i = 0; i < counts.size(); ++i) named[kSightNames[i]] = counts[i];
    return named;
}

}  // namespace btl_rdma::matching::fake
