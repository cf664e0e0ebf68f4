// Matching engines that are joined by a fake network, with no device and no Open MPI. The network checks what
// matching::Host may rely on, and takes every liberty that a Host is allowed.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <stdexcept>
#include <vector>

#include "btl_rdma/matching/engine.hpp"

namespace btl_rdma::matching::fake {

constexpr std::uint32_t kProcesses = 3;

// Throws std::logic_error.
inline void insist(bool holds, const char* claim) {
    if (!holds) throw std::logic_error(std::string("it is not true that ") + claim);
}

// SplitMix64, which unlike std::mt19937 costs nothing to seed.
class Dice {
  public:
    explicit Dice(std::uint64_t seed) : state_(seed) {}

    std::uint32_t below(std::size_t limit) {
        std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return static_cast<std::uint32_t>((bits >> 32) * limit >> 32);
    }
    bool one_in(std::size_t cases) { return below(cases) == 0; }

  private:
    std::uint64_t state_;
};

// The memory of an operation. When it is packed, the engine is not given its address, unless its size is odd:
// it then stands for contiguous GPU memory.
class Storage final : public Packer {
  public:
    Storage(std::vector<std::byte> content, bool is_packed)
        : bytes(std::move(content)), is_packed_(is_packed) {}

    Buffer buffer(std::size_t size) {
        if (!is_packed_) return {bytes.data(), size, nullptr};
        return {is_contiguous_on_gpu() ? bytes.data() : nullptr, size, this};
    }
    [[nodiscard]] bool is_contiguous_on_gpu() const override { return bytes.size() % 2 != 0; }
    std::size_t pack(std::size_t offset, std::span<std::byte> to) override;
    void unpack(std::size_t offset, Bytes from) override;

    std::vector<std::byte> bytes;

  private:
    bool is_packed_;
    std::size_t packed_ = 0;
};

struct SendOptions {
    bool is_synchronous = false;
    bool is_packed = false;
};

// Its payload follows from its seed, and is overwritten as soon as the send ends.
struct Sending : Send {
    Sending(std::size_t size, std::uint32_t payload_seed, SendOptions options = {});
    [[nodiscard]] bool has_ended_as(Outcome expected) const { return has_ended && outcome == expected; }

    const std::uint32_t seed;
    Storage storage;
    bool has_ended = false;
};

struct Receiving : Receive {
    Receiving(std::int32_t source, std::int32_t tag, std::size_t room, bool is_packed = false);
    [[nodiscard]] bool has_ended_as(Outcome expected) const { return has_ended && outcome == expected; }
    // Whether it has ended with as much of that send as fits, and nothing else is written.
    [[nodiscard]] bool holds(const Sending& send) const;
    [[nodiscard]] bool is_untouched_from(std::size_t offset) const;

    Storage storage;
    bool has_ended = false;
};

struct Packet {
    std::uint32_t from;
    std::uint32_t to;
    Kind kind;
    std::size_t head_bytes;
    std::vector<std::byte> bytes;
};

class Observer {
  public:
    virtual ~Observer() = default;
    // Just before the engine is given the packet.
    virtual void on_arrival(const Packet& packet) = 0;
    virtual void on_end(Sending& send) = 0;
    virtual void on_end(Receiving& receive) = 0;
};

struct NetworkSettings {
    Threading threading = Threading::kSingle;
    std::size_t unexpected_limit = std::numeric_limits<std::size_t>::max();
    std::size_t most_eager_bytes = 96;
    std::size_t most_piece_bytes = 80;
    std::size_t most_fetch_bytes = 100;
    // With dice, events come in any order, links differ, and whatever may be refused sometimes is.
    Dice* dice = nullptr;
    // With this too, some events come on what the engines take for the service thread.
    const ServiceGuard* service = nullptr;
    Observer* observer = nullptr;
};

// What has happened in a network, so that a test can show which protocols it has gone through.
struct Tally {
    std::array<std::size_t, kLastTag - kFirstTag + 1> packets{};
    std::size_t fetches = 0;
    std::size_t failed_fetches = 0;
    std::size_t events_on_service_thread = 0;

    std::size_t& of(Kind kind) { return packets.at(static_cast<std::uint8_t>(kind) - kFirstTag); }
};

class Network;

// A process's rank is the same in every context. Its calls flush only where the engine says that they must.
class Process final : private Host {
  public:
    Process(Network& network, std::uint32_t rank);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process() override;

    Context& add_context(std::uint32_t number, std::optional<ContextName> name = std::nullopt);
    void remove(Context& context);
    void send(Context& context, std::uint32_t rank, std::int32_t tag, Sending& send);
    void post(Context& context, Receiving& receive);
    void cancel(Context& context, Receiving& receive);
    std::optional<Probed> probe(Context& context, std::int32_t source, std::int32_t tag, bool claims = false);
    void receive_claimed(Context& context, Receiving& receive, const Probed& found);
    // Negative tags stay usable, as those of MPI's recovery do.
    void revoke(Context& context);
    void retire(Context& context);
    void give_up_on(std::uint32_t rank);

    [[nodiscard]] bool is_throttled_by(std::uint32_t rank) const { return links_.at(rank).is_throttled(); }
    // Nothing is offered, under way or left to flush.
    [[nodiscard]] bool is_at_rest() const {
        return offers_.empty() && staging_buffers_.empty() && !engine_.is_busy() && !engine_.needs_flush();
    }

  private:
    friend class Network;

    struct Way : Link {
        Process* owner = nullptr;
        std::uint32_t peer = 0;
        bool is_made = false;
    };
    struct Exposed {
        Bytes bytes;
        Le64 key;
    };

    static bool send_now(void* target, Envelope envelope, const std::byte* payload, std::size_t size);
    Link* link_to(Context& context, std::uint32_t rank) override;
    Link* find_link(std::uint64_t process) override;
    Offer offer(Link& link, Bytes bytes) override;
    void withdraw(Link& link, const Offer& offer) override;
    std::byte* take_staging_buffer() override;
    void give_back_staging_buffer(std::byte* buffer) override;
    bool is_revoked(Context& /*context*/, std::int32_t tag) override { return tag >= 0; }
    [[noreturn]] void end_job(const std::string& reason) override { throw std::runtime_error(reason); }
    bool send(Parcel& parcel, const ServiceGuard* service) override;
    bool fetch(Fetch& fetch, const ServiceGuard* service) override;
    void complete(Send& send) override;
    void complete(Receive& receive) override;

    void take(const Packet& packet);
    void read(Fetch& fetch);
    void flush();

    Network& network_;
    const std::uint32_t rank_;
    Engine engine_;
    std::array<Way, kProcesses> links_;
    std::vector<std::unique_ptr<Context>> contexts_;
    std::vector<std::unique_ptr<Exposed>> offers_;
    std::vector<std::vector<std::byte>> staging_buffers_;
    std::uint64_t last_key_ = 0;
    const ServiceGuard* service_ = nullptr;  // while the service thread is at work here
    bool has_been_served_ = false;           // and the application has not flushed since
};

class Network {
  public:
    explicit Network(const NetworkSettings& settings = {});

    Process& operator[](std::uint32_t rank) { return processes_.at(rank); }
    // Lets one thing happen. False if there is none.
    bool step();
    void settle() {
        while (step()) {
        }
    }
    // From now on what is sent to the rank is lost, parcels for it fail, and so do reads from it.
    void kill(std::uint32_t rank) { is_dead_.at(rank) = true; }
    // The packet arrives after all that is under way.
    void inject(Packet packet);

    Tally tally;

  private:
    friend class Process;

    struct Event {
        enum class Type : std::uint8_t { kArrival, kDeparture, kSent, kRead };
        Type type;
        Process::Way* way;  // of the process at which it happens
        Packet packet{};
        Parcel* parcel = nullptr;
        Fetch* fetch = nullptr;
    };

    [[nodiscard]] bool one_in(std::size_t cases) const {
        return settings_.dice != nullptr && settings_.dice->one_in(cases);
    }
    [[nodiscard]] bool is_single() const { return settings_.threading == Threading::kSingle; }
    void transmit(Process::Way& way, const Message& message);
    void run(Event& event);

    const NetworkSettings settings_;
    std::array<Process, kProcesses> processes_;
    std::array<bool, kProcesses> is_dead_{};
    std::deque<Event> events_;
};

}  // namespace btl_rdma::matching::fake
