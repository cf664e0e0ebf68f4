// sources: btl_rdma/matching/arrivals.cpp btl_rdma/matching/engine.cpp btl_rdma/matching/matcher.cpp
// sources: btl_rdma/matching/block_pool.cpp btl_rdma/matching/receiver.cpp btl_rdma/matching/sender.cpp
// sources: btl_rdma/matching/sender_staging.cpp
// The input is a run of messages for an engine with sends and receives under way: for each a byte that
// chooses its kind, a byte for its length, and then its bytes. Whatever they say, the engine stays within the
// buffers, leaks nothing, and ends each operation once.
#include <algorithm>
#include <cstdlib>
#include <list>
#include <set>

#include "btl_rdma/matching/engine.hpp"

namespace btl_rdma::matching {
namespace {

struct JobEnded {};

// Each is on the heap by itself, so that the sanitizer knows where it ends.
struct Memory final : Packer {
    explicit Memory(std::size_t size) : bytes(size) {}
    [[nodiscard]] bool is_contiguous_on_gpu() const override { return bytes.size() % 2 != 0; }
    std::size_t pack(std::size_t offset, std::span<std::byte> to) override {
        const std::size_t size = std::min(to.size(), bytes.size() - offset);
        std::copy_n(bytes.data() + offset, size, to.data());
        return size;
    }
    void unpack(std::size_t offset, Bytes from) override {
        std::copy(from.begin(), from.end(), bytes.data() + offset);
    }

    std::vector<std::byte> bytes;
};

class Victim final : Host {
  public:
    Victim() {
        link_.most_eager_bytes = link_.most_piece_bytes = link_.most_fetch_bytes = 100;
        link_.most_staged_bytes = 70;
        link_.most_staged_fetches = 2;
        engine_.add(plain_);
        for (const bool is_packed : {false, true}) {
            start_send(300, false, is_packed);
            start_send(8, true, is_packed);
            post(0, is_packed ? 1 : 0, 150, is_packed);
        }
        start_send(301, false, true);  // an odd size stands for GPU memory
        engine_.flush();
    }

    ~Victim() override {
        engine_.fail(link_);
        for (Receive& receive : receives_) engine_.cancel(plain_, receive);
        engine_.flush();
        engine_.remove(plain_);
        if (has_named_) engine_.remove(named_);
        engine_.flush();
        if (!under_way_.empty() || offers_ != 0) std::abort();
    }

    void take(std::uint8_t choice, Bytes message) {
        const unsigned action = choice % 16;
        if (action <= kLastTag - kFirstTag) {
            deliver(static_cast<Kind>(kFirstTag + action), message, choice >= 128);
        } else if (action == 9 && !std::exchange(has_named_, true)) {
            engine_.add(named_);
        } else if (action == 10) {
            engine_.revoke(plain_);
        } else if (action == 11) {
            can_fetch_ = !can_fetch_;
        } else {
            post(kAny, kAny, message.size(), action == 12);
        }
        engine_.flush();
    }

  private:
    void deliver(Kind kind, Bytes message, bool is_cut) {
        const Bytes head = message.first(is_cut ? message.size() * 3 / 4 : message.size());
        const std::vector first(head.begin(), head.end());
        const std::vector second(message.begin() + head.size(), message.end());
        const std::array<Bytes, 2> pieces{first, second};
        if (kind == Kind::kEager && !is_cut && first.size() >= sizeof(Envelope) &&
            engine_.on_eager<Threading::kSingle>(read_as<Envelope>(first.data()),
                                                 pieces[0].subspan(sizeof(Envelope)),
                                                 [this](Receive& receive) { complete(receive); }))
            return;
        engine_.on_message(kind, Pieces(pieces).first(is_cut ? 2 : 1));
    }

    Buffer make_buffer(std::size_t size, bool is_packed) {
        Memory& memory = memories_.emplace_back(size);
        return {!is_packed || memory.is_contiguous_on_gpu() ? memory.bytes.data() : nullptr, size,
                is_packed ? &memory : nullptr};
    }
    void start_send(std::size_t size, bool is_synchronous, bool is_packed) {
        Send& send = sends_.emplace_back();
        send.buffer = make_buffer(size, is_packed);
        send.is_synchronous = is_synchronous;
        under_way_.insert(&send);
        engine_.send(send, *engine_.link_to(plain_, 0), plain_, 0, 0, std::nullopt);
    }
    void post(std::int32_t source, std::int32_t tag, std::size_t size, bool is_packed) {
        Receive& receive = receives_.emplace_back();
        receive.key = key_of(source, tag);
        receive.buffer = make_buffer(size, is_packed);
        under_way_.insert(&receive);
        if (engine_.post<Threading::kSingle>(plain_, receive) == Engine::Posting::kDone) complete(receive);
    }

    Link* link_to(Context& /*context*/, std::uint32_t rank) override { return rank == 0 ? &link_ : nullptr; }
    Link* find_link(std::uint64_t process) override { return process == 0 ? &link_ : nullptr; }
    Offer offer(Link& /*link*/, Bytes bytes) override {
        if (bytes.size() % 2 != 0) return {};
        ++offers_;
        return {joined({&bytes, 1}).size(), nullptr, {}};
    }
    void withdraw(Link& /*link*/, const Offer& /*offer*/) override { --offers_; }
    std::byte* take_staging_buffer() override { return new std::byte[link_.most_staged_bytes]; }
    void give_back_staging_buffer(std::byte* buffer) override { delete[] buffer; }
    bool is_revoked(Context& /*context*/, std::int32_t tag) override { return tag >= 0; }
    [[noreturn]] void end_job(const std::string& /*reason*/) override { throw JobEnded(); }
    bool send(Parcel& parcel, const ServiceGuard* /*service*/) override {
        const std::array parts{parcel.message.head, parcel.message.tail};
        if (joined(parts).size() > link_.most_eager_bytes) std::abort();
        return true;
    }
    bool fetch(Fetch& fetch, const ServiceGuard* /*service*/) override {
        if (!can_fetch_) return false;
        std::fill_n(fetch.local, fetch.length, std::byte{1});
        engine_.on_fetched(fetch);
        return true;
    }
    void complete(Send& send) override { end(&send); }
    void complete(Receive& receive) override { end(&receive); }
    void end(const void* operation) {
        if (under_way_.erase(operation) != 1) std::abort();
    }

    Link link_;
    Context plain_{0, 1, 2};
    Context named_{1, 1, 2, ContextName{}};
    Engine engine_{*this, {Threading::kSingle, 1, 512}};
    std::list<Memory> memories_;
    std::list<Send> sends_;
    std::list<Receive> receives_;
    std::set<const void*> under_way_;
    int offers_ = 0;
    bool has_named_ = false;
    bool can_fetch_ = true;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Victim victim;
    try {
        for (Bytes rest = std::as_bytes(std::span(data, size)); rest.size() >= 2;) {
            const Bytes message =
                rest.subspan(2, std::min(static_cast<std::size_t>(rest[1]), rest.size() - 2));
            victim.take(static_cast<std::uint8_t>(rest[0]), message);
            rest = rest.subspan(2 + message.size());
        }
    } catch (const JobEnded&) {
        return 0;
    }
    return 0;
}

}  // namespace btl_rdma::matching
