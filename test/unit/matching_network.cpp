#include "test/unit/matching_network.hpp"

#include <algorithm>
#include <cstring>

namespace btl_rdma::matching::fake {
namespace {

constexpr std::byte kUntouched{0xa5};
constexpr std::size_t kGuardBytes = 16;
// Packing stops only between numbers of this size, which divides no piece.
constexpr std::size_t kNumberBytes = 12;
constexpr std::size_t kStagingBytes = 40;
// It is a prime, so that no misplaced piece of a long payload can pass for the right one.
constexpr std::size_t kPatternBytes = 4099;

// Calls `take(offset, bytes)` for each stretch of a payload.
template <class Take>
void for_payload(std::uint32_t seed, std::size_t size, const Take& take) {
    static const auto pattern = [] {
        std::array<std::byte, kPatternBytes> bytes{};
        Dice dice(1);
        for (std::byte& each : bytes) each = static_cast<std::byte>(dice.below(256));
        return bytes;
    }();
    for (std::size_t offset = 0; offset < size;) {
        const Bytes rest = Bytes(pattern).subspan((std::size_t{seed} * 61 + offset) % kPatternBytes);
        const Bytes stretch = rest.first(std::min(rest.size(), size - offset));
        take(offset, stretch);
        offset += stretch.size();
    }
}

}  // namespace

std::size_t Storage::pack(std::size_t offset, std::span<std::byte> to) {
    insist(offset == packed_ || is_contiguous_on_gpu(), "a buffer with gaps is packed in order");
    packed_ = offset;
    const std::size_t left = bytes.size() - packed_;
    const std::size_t size = to.size() >= left ? left : to.size() / kNumberBytes * kNumberBytes;
    std::copy_n(bytes.data() + packed_, size, to.data());
    packed_ += size;
    return size;
}

void Storage::unpack(std::size_t offset, Bytes from) {
    insist(offset + from.size() <= bytes.size() - kGuardBytes, "what is unpacked fits the buffer");
    std::copy_n(from.data(), from.size(), bytes.data() + offset);
}

Sending::Sending(std::size_t size, std::uint32_t payload_seed, SendOptions options)
    : seed(payload_seed), storage(std::vector<std::byte>(size), options.is_packed) {
    for_payload(seed, size, [this](std::size_t offset, Bytes stretch) {
        std::memcpy(&storage.bytes[offset], stretch.data(), stretch.size());
    });
    buffer = storage.buffer(size);
    is_synchronous = options.is_synchronous;
}

Receiving::Receiving(std::int32_t source, std::int32_t tag, std::size_t room, bool is_packed)
    : storage(std::vector(room + kGuardBytes, kUntouched), is_packed) {
    key = key_of(source, tag);
    buffer = storage.buffer(room);
}

bool Receiving::holds(const Sending& send) const {
    const std::size_t size = std::min(send.buffer.size, buffer.size);
    bool is_right = has_ended_as(Outcome::kDone) && length == send.buffer.size && is_untouched_from(size);
    for_payload(send.seed, size, [&](std::size_t offset, Bytes stretch) {
        is_right = is_right && std::memcmp(&storage.bytes[offset], stretch.data(), stretch.size()) == 0;
    });
    return is_right;
}

bool Receiving::is_untouched_from(std::size_t offset) const {
    const std::byte* const rest = &storage.bytes[offset];
    return *rest == kUntouched && std::memcmp(rest, rest + 1, storage.bytes.size() - offset - 1) == 0;
}

Process::Process(Network& network, std::uint32_t rank)
    : network_(network),
      rank_(rank),
      engine_(*this, {network.settings_.threading, rank, network.settings_.unexpected_limit}) {
    const NetworkSettings& settings = network.settings_;
    for (std::uint32_t peer = 0; peer < kProcesses; ++peer) {
        Way& way = links_[peer];
        way.owner = this;
        way.peer = peer;
        way.send_now = network.one_in(8) ? nullptr : send_now;
        way.target = &way;
        way.most_now_bytes = settings.most_eager_bytes / 2;
        way.most_eager_bytes = settings.most_eager_bytes;
        way.most_piece_bytes = settings.most_piece_bytes;
        way.most_fetch_bytes = network.one_in(8) ? 0 : settings.most_fetch_bytes;
        way.most_staged_bytes = peer % 2 == rank % 2 ? 0 : kStagingBytes;
        way.most_staged_fetches = 2;
        way.route = network.one_in(16) ? 2 : 1;
        way.is_direct = peer != rank && !network.one_in(4);
        way.update_opening();
    }
}

Process::~Process() {
    for (const auto& context : contexts_) engine_.remove(*context);
}

Context& Process::add_context(std::uint32_t number, std::optional<ContextName> name) {
    Context& context = *contexts_.emplace_back(std::make_unique<Context>(number, rank_, kProcesses, name));
    engine_.add(context);
    flush();
    return context;
}

void Process::remove(Context& context) {
    engine_.remove(context);
    std::erase_if(contexts_, [&](const auto& each) { return each.get() == &context; });
    flush();
}

void Process::send(Context& context, std::uint32_t rank, std::int32_t tag, Sending& send) {
    std::optional<std::uint32_t> sequence;
    const auto now =
        network_.is_single() ? Engine::send_now<Threading::kSingle> : Engine::send_now<Threading::kMultiple>;
    if (!send.is_synchronous && send.buffer.packer == nullptr &&
        now(context, rank, tag, send.storage.bytes, sequence)) {
        send.outcome = Outcome::kDone;
        return complete(send);
    }
    engine_.send(send, *engine_.link_to(context, rank), context, rank, tag, sequence);
    flush();
}

void Process::post(Context& context, Receiving& receive) {
    const Engine::Posting posting = network_.is_single()
                                        ? engine_.post<Threading::kSingle>(context, receive)
                                        : engine_.post<Threading::kMultiple>(context, receive);
    if (posting == Engine::Posting::kDone) complete(receive);
    if (posting == Engine::Posting::kMatched) flush();
}

void Process::cancel(Context& context, Receiving& receive) {
    engine_.cancel(context, receive);
    flush();
}

std::optional<Probed> Process::probe(Context& context, std::int32_t source, std::int32_t tag, bool claims) {
    return network_.is_single() ? engine_.probe<Threading::kSingle>(context, key_of(source, tag), claims)
                                : engine_.probe<Threading::kMultiple>(context, key_of(source, tag), claims);
}

void Process::receive_claimed(Context& context, Receiving& receive, const Probed& found) {
    engine_.receive_claimed(context, receive, *found.claimed);
    flush();
}

void Process::revoke(Context& context) {
    engine_.revoke(context);
    flush();
}

void Process::retire(Context& context) {
    engine_.retire(context);
    flush();
}

void Process::give_up_on(std::uint32_t rank) {
    engine_.fail(links_.at(rank));
    flush();
}

void Process::flush() {
    has_been_served_ = service_ != nullptr;
    if (engine_.needs_flush()) engine_.flush(service_);
}

bool Process::send_now(void* target, Envelope envelope, const std::byte* payload, std::size_t size) {
    Way& way = *static_cast<Way*>(target);
    Network& network = way.owner->network_;
    insist(size <= way.most_now_bytes, "an inlined send keeps to its limit");
    if (network.one_in(4)) return false;
    network.transmit(way, {bytes_of(envelope), {payload, size}, static_cast<std::uint8_t>(Kind::kEager)});
    return true;
}

Link* Process::link_to(Context& /*context*/, std::uint32_t rank) {
    insist(service_ == nullptr, "only the application asks for a link");
    links_.at(rank).is_made = true;
    return &links_[rank];
}

Link* Process::find_link(std::uint64_t process) {
    return process < kProcesses && links_[process].is_made ? &links_[process] : nullptr;
}

Offer Process::offer(Link& link, Bytes bytes) {
    if (link.most_fetch_bytes == 0 || network_.one_in(4)) return {};
    if (network_.one_in(3)) bytes = bytes.first(1 + network_.settings_.dice->below(bytes.size()));
    Exposed& exposed = *offers_.emplace_back(std::make_unique<Exposed>(Exposed{bytes, ++last_key_}));
    return {bytes.size(), &exposed, bytes_of(exposed.key)};
}

std::byte* Process::take_staging_buffer() {
    return network_.one_in(8) ? nullptr : staging_buffers_.emplace_back(kStagingBytes).data();
}

void Process::give_back_staging_buffer(std::byte* buffer) {
    const auto is_it = [&](const auto& each) { return each.data() == buffer; };
    insist(std::erase_if(staging_buffers_, is_it) == 1, "a staging buffer comes back once");
}

void Process::withdraw(Link& /*link*/, const Offer& offer) {
    const auto is_it = [&](const auto& each) { return each.get() == offer.registration; };
    insist(std::erase_if(offers_, is_it) == 1, "an offer is withdrawn once");
}

bool Process::send(Parcel& parcel, const ServiceGuard* service) {
    Way& way = static_cast<Way&>(*parcel.link);
    insist(service == service_ && (service == nullptr || way.is_direct),
           "the service thread sends only directly");
    insist(
        parcel.message.size() <= (parcel.kind() == Kind::kData ? way.most_piece_bytes : way.most_eager_bytes),
        "a parcel keeps to its link's limit");
    if (network_.settings_.dice != nullptr && !network_.is_dead_[way.peer] && network_.one_in(2)) {
        network_.transmit(way, parcel.message);
        return true;
    }
    network_.events_.push_back({.type = Network::Event::Type::kDeparture, .way = &way, .parcel = &parcel});
    return false;
}

bool Process::fetch(Fetch& fetch, const ServiceGuard* service) {
    Way& way = static_cast<Way&>(*fetch.link);
    insist(service == service_ && (service == nullptr || way.is_direct),
           "the service thread reads only directly");
    insist(fetch.length != 0 && fetch.length <= way.most_fetch_bytes, "a read keeps to its link's limit");
    insist(fetch.sink == Fetch::Sink::kHost || way.most_staged_bytes != 0,
           "only some links reach GPU memory");
    insist(fetch.sink != Fetch::Sink::kStaged ||
               (fetch.length <= way.most_staged_bytes && way.staged_fetches <= way.most_staged_fetches),
           "staging keeps to its link's limits");
    if (fetch.sink == Fetch::Sink::kGpu && fetch.length > kStagingBytes && network_.one_in(3)) {
        fetch.bytes_that_fit = kStagingBytes;
        return false;
    }
    if (network_.one_in(fetch.sink == Fetch::Sink::kGpu ? 2 : 6)) return false;
    if (fetch.sink == Fetch::Sink::kStaged) fetch.local = staging_buffers_.emplace_back(kStagingBytes).data();
    if (!way.is_direct && network_.one_in(2)) {  // as shared memory does
        read(fetch);
        flush();
    } else {
        network_.events_.push_back({.type = Network::Event::Type::kRead, .way = &way, .fetch = &fetch});
    }
    return true;
}

void Process::read(Fetch& fetch) {
    const Way& way = static_cast<Way&>(*fetch.link);
    const Process& peer = network_[way.peer];
    fetch.failed = network_.is_dead_[way.peer] || network_.one_in(12);
    ++(fetch.failed ? network_.tally.failed_fetches : network_.tally.fetches);
    if (!fetch.failed) {
        insist(way.route == peer.links_[rank_].route && fetch.key_bytes == sizeof(Le64),
               "a read has usable keys");
        const auto* const source = reinterpret_cast<const std::byte*>(fetch.remote);
        const auto covers = [&](const auto& offer) {
            return offer->key == read_as<Le64>(fetch.keys()) && source >= offer->bytes.data() &&
                   source + fetch.length <= offer->bytes.data() + offer->bytes.size();
        };
        insist(std::ranges::any_of(peer.offers_, covers), "what is read is still offered");
        std::memcpy(fetch.local, source, fetch.length);
    }
    std::byte* const staged = fetch.sink == Fetch::Sink::kStaged ? fetch.local : nullptr;
    engine_.on_fetched(fetch);
    if (staged != nullptr) give_back_staging_buffer(staged);
}

void Process::complete(Send& send) {
    auto& sending = static_cast<Sending&>(send);
    insist(service_ == nullptr && !std::exchange(sending.has_ended, true),
           "a send ends once, for the application");
    std::ranges::fill(sending.storage.bytes, std::byte{0xee});
    if (Observer* const observer = network_.settings_.observer) observer->on_end(sending);
}

void Process::complete(Receive& receive) {
    auto& receiving = static_cast<Receiving&>(receive);
    insist(service_ == nullptr && !std::exchange(receiving.has_ended, true),
           "a receive ends once, for the application");
    if (Observer* const observer = network_.settings_.observer) observer->on_end(receiving);
}

void Process::take(const Packet& packet) {
    if (Observer* const observer = network_.settings_.observer) observer->on_arrival(packet);
    const Bytes whole(packet.bytes);
    const std::size_t tail_bytes = whole.size() - packet.head_bytes;
    const bool is_cut = tail_bytes != 0 && network_.one_in(4);
    if (packet.kind == Kind::kEager && whole.size() >= sizeof(Envelope) && !is_cut && service_ == nullptr) {
        const auto envelope = read_as<Envelope>(whole.data());
        const Bytes payload = whole.subspan(sizeof envelope);
        const auto end = [this](Receive& receive) { complete(receive); };
        if (network_.is_single() ? engine_.on_eager<Threading::kSingle>(envelope, payload, end)
                                 : engine_.on_eager<Threading::kMultiple>(envelope, payload, end))
            return;
    }
    const std::size_t cut =
        is_cut ? packet.head_bytes + network_.settings_.dice->below(tail_bytes) : whole.size();
    const std::array pieces{whole.first(cut), whole.subspan(cut)};
    Way* const from = service_ != nullptr ? &links_[packet.from] : nullptr;
    if (from != nullptr) from->is_made = true;
    engine_.on_message(packet.kind, Pieces(pieces).first(is_cut ? 2 : 1), from);
    flush();
}

Network::Network(const NetworkSettings& settings)
    : settings_(settings), processes_{{{*this, 0}, {*this, 1}, {*this, 2}}} {}

void Network::inject(Packet packet) {
    ++tally.of(packet.kind);
    Process::Way* const way = &processes_.at(packet.to).links_.at(packet.from);
    if (!is_dead_[packet.to]) events_.push_back({Event::Type::kArrival, way, std::move(packet)});
}

void Network::transmit(Process::Way& way, const Message& message) {
    const std::array parts{message.head, message.tail};
    inject({way.owner->rank_, way.peer, static_cast<Kind>(message.tag), message.head.size(), joined(parts)});
}

bool Network::step() {
    if (events_.empty()) {
        const auto served = std::ranges::find_if(processes_, &Process::has_been_served_);
        if (served != processes_.end()) served->flush();
        return served != processes_.end();
    }
    if (one_in(2)) std::swap(events_.front(), events_[settings_.dice->below(events_.size())]);
    Event event = std::move(events_.front());
    events_.pop_front();
    Process& process = *event.way->owner;
    process.service_ = event.way->is_direct && one_in(4) ? settings_.service : nullptr;
    if (process.service_ != nullptr) ++tally.events_on_service_thread;
    run(event);
    process.service_ = nullptr;
    return true;
}

void Network::run(Event& event) {
    Process& process = *event.way->owner;
    switch (event.type) {
        case Event::Type::kArrival:
            return process.take(event.packet);
        case Event::Type::kDeparture:  // only now is the sender's buffer read
            event.parcel->failed = is_dead_[event.way->peer];
            if (!event.parcel->failed) transmit(*event.way, event.parcel->message);
            return events_.push_back({.type = Event::Type::kSent, .way = event.way, .parcel = event.parcel});
        case Event::Type::kSent:
            process.engine_.on_sent(*event.parcel);
            return process.flush();
        case Event::Type::kRead:
            process.read(*event.fetch);
            return process.flush();
    }
}

}  // namespace btl_rdma::matching::fake
