#include "test/faults/traffic.hpp"

#include <deque>
#include <memory>
#include <thread>
#include <vector>

namespace btl_rdma::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kLeastSteps = 120;
constexpr std::uint64_t kStepsAfterEvents = 40;
constexpr std::size_t kMostWaitingMessages = 40;
constexpr std::size_t kMostAtomics = 80;
constexpr std::size_t kSlots = 2;
constexpr std::size_t kSlotBytes = 1280 * 1024;  // more than any one stripe
constexpr std::uint64_t kPoison = 0;

enum Tag : std::uint8_t { kData, kAskPut, kAskGet, kMoved, kEnd };

// Starts every message. `size` and `seed` describe the bytes behind it, or those of a transfer.
struct Header {
    std::uint64_t number;
    std::uint64_t seed;
    std::uint32_t size;
    std::uint32_t slot;
};

// Registered memory for one peer. A rank asks for transfers on `offered`, and the peer uses its `moved`.
// Between transfers a slot holds poison, which shows a write that lands late.
struct Window {
    std::array<std::array<std::byte, kSlotBytes>, kSlots> offered;
    std::array<std::array<std::byte, kSlotBytes>, kSlots> moved;
    std::array<std::uint64_t, kMostAtomics> old_values;
    std::uint64_t counter;
};

struct Address {
    std::uint64_t window;
    RemoteKeys keys;
    WindowKey key;
};

struct Partner;

struct Letter : Outgoing {
    Partner* partner;
    Header header;
    std::vector<std::byte> body;
};

struct Operation : Transfer {
    Partner* partner;
    Header request;
};

struct Partner {
    Peer* peer = nullptr;
    std::unique_ptr<Window> window;
    const Keys* keys = nullptr;
    std::optional<Address> address;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::size_t waiting = 0;
    std::array<std::optional<Tag>, kSlots> asked;
    std::array<std::size_t, kSlots> poisoned_offered{};
    std::array<std::size_t, kSlots> poisoned_moved{};
    std::uint64_t atomics_begun = 0;
    std::uint64_t atomics_done = 0;
    bool has_ended = false;

    [[nodiscard]] bool is_idle() const {
        const auto is_asked = [](const std::optional<Tag>& tag) { return tag.has_value(); };
        return waiting == 0 && atomics_begun == atomics_done && std::ranges::none_of(asked, is_asked);
    }
};

template <Threading Mode>
class Traffic {
  public:
    Traffic(Transport& transport, Memory& memory, Board& board, const Cast& cast)
        : transport_(transport),
          memory_(memory),
          board_(board),
          cast_(cast),
          dice_(cast.seed * 8 + cast.rank) {
        instance = this;
        for (std::uint32_t rank = 0; rank < cast.ranks; ++rank) {
            if (rank != cast.rank) meet(rank);
        }
    }

    void run() {
        for (std::uint64_t steps = 0, last = kLeastSteps; steps < last; ++steps) {
            if (steps == kLeastSteps / 4) board_.is_under_way = true;
            if (board_.recoveries == 0 || board_.events_pending > 0)
                last = std::max(last, steps + kStepsAfterEvents);
            step(partners_[dice_.below(partners_.size())]);
        }
        for (Partner& partner : partners_) {
            poll_until([&] { return partner.is_idle(); });
            send(partner, kEnd, {});
        }
        for (Partner& partner : partners_) poll_until([&] { return partner.has_ended && partner.is_idle(); });
        ++board_.done;
        poll_until([&] { return board_.done == cast_.ranks; });
        transport_.finish();
        check_totals();
    }

    static void on_message(Peer& peer, std::uint8_t tag, Pieces pieces) {
        on_message(peer, tag, Bytes(joined(pieces)));
    }
    static void on_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
        instance->receive(*std::ranges::find(instance->partners_, &peer, &Partner::peer), tag, bytes);
    }
    static void on_sent(Outgoing& outgoing) {
        const std::unique_ptr<Letter> letter(static_cast<Letter*>(&outgoing));
        if (letter->failed) fail("a send failed");
        std::ranges::fill(letter->body, std::byte{0});
        --letter->partner->waiting;
    }
    static void on_transferred(Transfer& transfer) {
        const std::unique_ptr<Operation> operation(static_cast<Operation*>(&transfer));
        if (operation->failed) fail("a transfer failed");
        operation->is_atomic() ? instance->finish_atomic(*operation) : instance->finish_transfer(*operation);
    }
    static void on_peer_failed(Peer& peer) {
        fail("rank " + std::to_string(peer.name.rank) + " was given up");
    }

  private:
    void meet(std::uint32_t rank) {
        Partner& partner = partners_.emplace_back();
        partner.peer = transport_.add_peer({0, rank}, false);
        partner.window.reset(new Window);  // NOLINT(modernize-make-unique): most pages are never touched
        partner.window->counter = 0;
        partner.keys =
            memory_.open_window(partner.window.get(), sizeof(Window),
                                memory_.acquire(partner.window.get(), sizeof(Window), kWindowAccess));
        if (partner.peer == nullptr || partner.keys == nullptr) fail("cannot set up a peer");
        const Address address{reinterpret_cast<std::uintptr_t>(partner.window.get()), partner.keys->remote,
                              partner.keys->window};
        send(partner, kData, {}, {bytes_of(address).begin(), bytes_of(address).end()});
    }

    int poll() {
        const int events = transport_.template progress<Mode, Traffic>();
        const std::uint64_t recoveries = transport_.counters().recoveries;
        board_.recoveries += recoveries - std::exchange(recoveries_, recoveries);
        return events;
    }

    template <class Condition>
    void poll_until(const Condition& holds) {
        for (unsigned idle = 0; !holds();) {
            idle = poll() > 0 ? 0 : idle + 1;
            if (idle > 2) std::this_thread::sleep_for(50us * std::min(idle, 60U));
        }
    }

    void step(Partner& partner) {
        poll_until([&] { return partner.address && partner.waiting < kMostWaitingMessages; });
        const std::uint64_t choice = dice_.below(100);
        if (choice < 30) {
            for (std::uint64_t left = dice_.below(24); left > 0; --left)
                send_data(partner, choice < 15 ? 10 : 200);
        } else if (choice < 55) {
            send_data(partner, choice < 45 ? kMaxBodyBytes + 64 : choice < 53 ? 40000 : 256 * 1024);
        } else if (choice < 65) {
            ask_for_transfer(partner);
        } else if (choice < 75) {
            for (std::uint64_t left = 1 + dice_.below(8); left > 0; --left) add_one(partner);
        } else if (choice < 77) {
            std::this_thread::sleep_for(1ms * dice_.below(60));
        } else if (choice < 80) {
            await_delivery_without_polling(partner);
        } else if (choice < 85) {
            poll_until([&] { return partner.is_idle(); });
        } else {
            poll();
        }
    }

    // Only one rank does this, or two could wait for each other.
    void await_delivery_without_polling(const Partner& partner) {
        if (cast_.rank != cast_.seed % cast_.ranks) return;
        poll_until([&] { return partner.waiting == 0; });
        const auto& received = board_.ranks.at(partner.peer->name.rank).received_from.at(cast_.rank);
        while (received < partner.sent) std::this_thread::sleep_for(2ms);
    }

    void send(Partner& partner, Tag tag, Header header, std::vector<std::byte> body = {}) {
        header.number = partner.sent++;
        std::unique_ptr<Letter> letter(new Letter{{}, &partner, header, std::move(body)});
        letter->message = {bytes_of(letter->header), letter->body, tag};
        if (transport_.template send_fast<Mode>(*partner.peer, letter->message)) return;
        if (transport_.template send<Mode>(*partner.peer, letter->message, letter.get())) return;
        ++partner.waiting;
        std::ignore = letter.release();
    }

    void send_data(Partner& partner, std::size_t most_bytes) {
        const Header header{0, dice_.next(), static_cast<std::uint32_t>(1 + dice_.below(most_bytes)), 0};
        std::vector<std::byte> body(header.size);
        fill(body, header.seed);
        send(partner, kData, header, std::move(body));
    }

    void receive(Partner& partner, std::uint8_t tag, Bytes bytes) {
        if (bytes.size() < sizeof(Header)) fail("a message is too short");
        const auto header = read_as<Header>(bytes.data());
        const Bytes body = bytes.subspan(sizeof header);
        if (header.number != partner.received) {
            fail("message " + std::to_string(header.number) + " came in place of " +
                 std::to_string(partner.received));
        }
        board_.ranks.at(cast_.rank).received_from.at(partner.peer->name.rank) = ++partner.received;
        if (header.number == 0) {
            partner.address = read_as<Address>(body.data());
        } else if (tag == kData) {
            if (body.size() != header.size) fail("a message has the wrong length");
            verify(body, header.seed, "a message");
        } else if (tag == kAskPut || tag == kAskGet) {
            start_transfer(partner, tag == kAskPut ? TransferKind::kPut : TransferKind::kGet, header);
        } else if (tag == kMoved) {
            take_back_slot(partner, header);
        } else {
            partner.has_ended = true;
        }
    }

    static void poison(std::span<std::byte> bytes, std::size_t& poisoned) {
        fill(bytes, kPoison);
        poisoned = bytes.size();
    }
    static void check_poison(Bytes slot, std::size_t poisoned) {
        verify(slot.first(poisoned), kPoison, "a buffer that had been given back");
    }

    void ask_for_transfer(Partner& partner) {
        const auto slot = static_cast<std::uint32_t>(dice_.below(kSlots));
        if (partner.asked.at(slot)) return;
        const std::size_t most_bytes = dice_.below(3) == 0 ? kSlotBytes : kSlotBytes / 4;
        const Header header{0, dice_.next(), static_cast<std::uint32_t>(1 + dice_.below(most_bytes)), slot};
        const Tag tag = dice_.below(2) == 0 ? kAskPut : kAskGet;
        const std::span<std::byte> bytes = partner.window->offered.at(slot);
        check_poison(bytes, partner.poisoned_offered.at(slot));
        if (tag == kAskGet) fill(bytes.first(header.size), header.seed);
        partner.asked.at(slot) = tag;
        send(partner, tag, header);
    }

    void submit(Partner& partner, Transfer transfer, std::size_t remote_offset, const Header& request) {
        if (!partner.address) fail("the peer's address is missing");
        transfer.local_keys = partner.keys;
        transfer.remote = partner.address->window + remote_offset;
        transfer.remote_keys = partner.address->keys;
        transfer.window = partner.address->key;
        // Some puts and gets go as they would to memory that cannot be pinned.
        if (request.seed % 8 == 1) transfer.window.served = kRemoteRead | kRemoteWrite;
        transport_.template submit<Mode>(*partner.peer, *new Operation{transfer, &partner, request});
    }

    void start_transfer(Partner& partner, TransferKind kind, const Header& request) {
        const std::span<std::byte> bytes = partner.window->moved.at(request.slot);
        check_poison(bytes, partner.poisoned_moved.at(request.slot));
        if (kind == TransferKind::kPut) fill(bytes.first(request.size), request.seed);
        submit(partner, {.kind = kind, .local = bytes.data(), .length = request.size},
               offsetof(Window, offered) + request.slot * kSlotBytes, request);
    }

    void finish_transfer(const Operation& operation) {
        const std::span bytes(operation.local, operation.length);
        verify(bytes, operation.request.seed, "the local end of a transfer");
        poison(bytes, operation.partner->poisoned_moved.at(operation.request.slot));
        send(*operation.partner, kMoved, operation.request);
    }

    void take_back_slot(Partner& partner, const Header& request) {
        const auto bytes = std::span(partner.window->offered.at(request.slot)).first(request.size);
        verify(bytes, request.seed, "the remote end of a transfer");
        poison(bytes, partner.poisoned_offered.at(request.slot));
        partner.asked.at(request.slot).reset();
    }

    void add_one(Partner& partner) {
        if (partner.atomics_begun - partner.atomics_done == kMostAtomics) return;
        const std::uint64_t number = partner.atomics_begun++;
        auto* old_value = reinterpret_cast<std::byte*>(&partner.window->old_values.at(number % kMostAtomics));
        const bool swaps = number % 4 == 3;
        submit(partner,
               {.kind = swaps ? TransferKind::kCompareSwap : TransferKind::kFetchAdd,
                .local = old_value,
                .length = sizeof(std::uint64_t),
                .operand = swaps ? number + 1 : 1,
                .expected = number},
               offsetof(Window, counter), {number, 0, 0, 0});
    }

    // Each counter has one origin, so every old value is known.
    void finish_atomic(const Operation& operation) {
        const auto old_value = read_as<std::uint64_t>(operation.local);
        if (old_value != operation.request.number) {
            fail("atomic " + std::to_string(operation.request.number) + " found " +
                 std::to_string(old_value));
        }
        ++operation.partner->atomics_done;
        ++board_.ranks.at(operation.partner->peer->name.rank).additions_to;
    }

    void check_totals() {
        std::uint64_t additions = 0;
        std::uint64_t messages = 0;
        for (const Partner& partner : partners_) {
            for (std::size_t slot = 0; slot < kSlots; ++slot) {
                check_poison(partner.window->offered.at(slot), partner.poisoned_offered.at(slot));
                check_poison(partner.window->moved.at(slot), partner.poisoned_moved.at(slot));
            }
            if (board_.ranks.at(partner.peer->name.rank).received_from.at(cast_.rank) != partner.sent)
                fail("a message was lost");
            additions += partner.window->counter;
            messages += partner.received;
            memory_.close_window(partner.keys);
        }
        if (additions != board_.ranks.at(cast_.rank).additions_to) fail("the atomics' total is wrong");
        if (messages != transport_.counters().total(&PortCounters::messages_received))
            fail("a message came after the last");
    }

    static inline Traffic* instance = nullptr;

    Transport& transport_;
    Memory& memory_;
    Board& board_;
    Cast cast_;
    Dice dice_;
    std::deque<Partner> partners_;
    std::uint64_t recoveries_ = 0;
};

}  // namespace

void run_traffic(Transport& transport, Memory& memory, Board& board, const Cast& cast) {
    if (transport.threading() == Threading::kSingle) {
        Traffic<Threading::kSingle>(transport, memory, board, cast).run();
    } else {
        Traffic<Threading::kMultiple>(transport, memory, board, cast).run();
    }
}

}  // namespace btl_rdma::test
