// Whole transports that talk to each other within this process, over whatever devices are present.
#include "btl_rdma/transport/transport.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/transport/rma/read_mark.hpp"
#include "btl_rdma/transport/service/handshake.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;
constexpr auto kMode = Threading::kSingle;

// What is posted to the devices of one fabric through ibv_post_send.
struct Posts {
    static void count_on(const Fabric& fabric) {
        writes = 0;
        readers.clear();
        for (const auto& device : fabric.devices)
            provider = std::exchange(device->context->ops.post_send, post);
    }
    static int post(ibv_qp* queue_pair, ibv_send_wr* requests, ibv_send_wr** refused) {
        const std::lock_guard lock(mutex);
        for (const ibv_send_wr* request = requests; request != nullptr; request = request->next) {
            if (request->opcode == IBV_WR_RDMA_WRITE) ++writes;
            if (request->opcode != IBV_WR_RDMA_READ) continue;
            readers.insert(queue_pair);
        }
        return provider(queue_pair, requests, refused);
    }
    static std::size_t reader_count() {
        const std::lock_guard lock(mutex);
        return readers.size();
    }

    static inline decltype(ibv_context_ops::post_send) provider = nullptr;
    static inline std::mutex mutex;
    static inline std::atomic<int> writes;
    static inline std::set<const ibv_qp*> readers;
};

// Rank 0 has devices of its own, and the other ranks share theirs.
class Transports : public testing::Test, protected Runtime {
  public:
    static void on_message(Peer& peer, std::uint8_t tag, Pieces pieces) {
        on_message(peer, tag, Bytes(joined(pieces)));
    }
    static void on_message(Peer& peer, std::uint8_t /*tag*/, Bytes bytes) {
        EXPECT_EQ(read_as<std::uint32_t>(bytes.data()), peer.name.rank);
        ++received;
        if (on_arrival) on_arrival(peer);
    }
    static void on_sent(Outgoing& /*outgoing*/) {}
    static void on_transferred(Transfer& transfer) { transferred += transfer.failed ? 0 : 1; }
    static void on_peer_failed(Peer& peer) { ADD_FAILURE() << "rank " << peer.name.rank << " was given up"; }

  protected:
    void start(std::uint32_t count) {
        received = transferred = 0;
        on_arrival = nullptr;
        Posts::count_on(own_fabric);
        for (std::uint32_t rank = 0; rank < count; ++rank) {
            TransportSettings settings;
            settings.self = {0, rank};
            settings.host = "here";
            settings.expected_peers = rank == 0 ? count : 2;
            rank == 0
                ? ranks.emplace_back(own_fabric, own_memory, settings, static_cast<Runtime&>(*this))
                : ranks.emplace_back(other_fabric, other_memory, settings, static_cast<Runtime&>(*this));
        }
    }

    // A message is its sender's rank.
    void send(std::uint32_t from, std::uint32_t to) {
        auto& [value, outgoing] = letters_.emplace_back();
        ranks[from].send<kMode>(peer(from, to), {bytes_of(value = from), {}}, &outgoing);
    }
    Peer& peer(std::uint32_t from, std::uint32_t to) { return *ranks[from].add_peer({0, to}, true); }
    void poll(std::uint32_t rank) { ranks[rank].progress<kMode, Transports>(); }

    template <class Condition>
    bool poll_all_until(const Condition& holds) {
        for (const auto end = Clock::now() + 60s; !holds() && Clock::now() < end; std::this_thread::yield()) {
            for (std::uint32_t rank = 0; rank < ranks.size(); ++rank) poll(rank);
        }
        return holds();
    }
    void deliver(std::uint32_t from, std::uint32_t to) {
        const int goal = received + 1;
        send(from, to);
        ASSERT_TRUE(poll_all_until([goal] { return received == goal; }));
    }

    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& /*line*/) override {}
    void expect_traffic() override {}
    std::optional<std::vector<std::uint8_t>> fetch_modex(PeerName name) override {
        if (on_fetch) std::exchange(on_fetch, nullptr)();
        return ranks[name.rank].modex();
    }

    static inline int received = 0, transferred = 0;
    static inline std::function<void(Peer&)> on_arrival;
    std::function<void()> on_fetch;

    Fabric own_fabric = discover({}), other_fabric = discover({});

  private:
    std::deque<std::pair<std::uint32_t, Outgoing>> letters_;

  protected:
    Memory own_memory{own_fabric, {.cache = false, .limit = {}}};
    Memory other_memory{other_fabric, {.cache = false, .limit = {}}};
    std::deque<Transport> ranks;
};

// As ob1 does, rank 0 adds and answers a sender from inside the receive callback. Fetching its modex entry
// lasts until rank 2 has got a connection, which takes the service thread of rank 0.
TEST_F(Transports, AnswerHandshakesWhileAModexEntryIsFetched) {
    start(3);
    send(1, 0);
    bool was_answered = false;
    on_arrival = [&](Peer& sender) {
        if (sender.name.rank == 1) send(0, 1);
    };
    on_fetch = [&] {
        send(2, 0);
        for (const auto end = Clock::now() + 10s; !was_answered && Clock::now() < end; poll(2))
            was_answered = ranks[2].counters().connections > 0;
    };
    ASSERT_TRUE(poll_all_until([] { return received == 3; }));
    EXPECT_TRUE(was_answered);
}

class Reads : public Transports {
  protected:
    void SetUp() override {
        start(2);
        deliver(0, 1);
        source_keys_ = other_memory.acquire(source.data(), sizeof source, kRemoteRead);
        sink_keys_ = own_memory.acquire(sink_.data(), sizeof sink_, kReadSink);
    }
    void TearDown() override {
        other_memory.release(source_keys_);
        own_memory.release(sink_keys_);
    }

    // All into the same bytes.
    void read_at_once(int count) {
        const int goal = transferred + count;
        std::deque<Transfer> transfers(count, {.kind = TransferKind::kGet,
                                               .local = reinterpret_cast<std::byte*>(sink_.data()),
                                               .local_keys = sink_keys_,
                                               .remote = reinterpret_cast<std::uintptr_t>(source.data()),
                                               .remote_keys = source_keys_->remote,
                                               .length = sizeof source});
        for (Transfer& transfer : transfers) ranks[0].submit<kMode>(peer(0, 1), transfer);
        ASSERT_TRUE(poll_all_until([goal] { return transferred == goal; }));
        ASSERT_EQ(sink_, source);
    }

    std::array<std::uint64_t, 512> source{1, 2, 3};

  private:
    std::array<std::uint64_t, 512> sink_{};
    const Keys *source_keys_ = nullptr, *sink_keys_ = nullptr;
};

TEST_F(Reads, TakeOneRequestAgainAfterARedo) {
    source.back() = kReadMark;
    read_at_once(1);
    source.back() = 0;
    for (int count = 0; count < 300; ++count) read_at_once(1);
    Posts::writes = 0;
    for (int count = 0; count < 100; ++count) read_at_once(1);
    EXPECT_LE(Posts::writes, 1);  // an acknowledgement may fall due
}

// The test stands in for connect/ and for the peer. A request for a rail that the peer made before a recovery
// comes after it.
TEST_F(Transports, RefuseASecondaryConnectionOfAnotherEpoch) {
    Worker worker(own_fabric, own_memory, {}, *this);
    worker.lock().become_service_thread();
    const ServiceGuard guard(worker.lock());
    DeviceTable& devices = worker.receiver().devices();
    Endpoint& endpoint = worker.endpoints().find_or_add(guard, worker.endpoints().peer({0, 1}));
    const auto open = [&](std::uint16_t slot, std::uint32_t epoch) {
        auto made = devices.create_connection(guard, endpoint, {{0, 1}, slot},
                                              {.local_port = own_fabric.ports.data(), .epoch = epoch});
        endpoint.attach(guard, *made);
        return made;
    };
    const auto primary = open(0, 7);
    endpoint.start(guard, *primary, {1, 1});
    const auto secondary = open(1, 1);
    auto data = std::bit_cast<SecondaryPrivateData>(prepare_private_data(guard, *secondary));
    EXPECT_EQ(data.epoch, 7U);
    EXPECT_TRUE(apply_private_data(guard, *secondary, std::bit_cast<PrivateData>(data)));
    data.epoch = 6;
    EXPECT_FALSE(apply_private_data(guard, *secondary, std::bit_cast<PrivateData>(data)));
}

// The rest take their time, so they run only on the profile that each is about.
using SlowOnIwarp = Transports;
using SlowOnInfiniBand = Transports;

// Rank 0 finds a message in its ring at each of its rare calls, and so does not get to its completion queue,
// where the answer to its keepalive to rank 2 waits.
TEST_F(SlowOnIwarp, RareCallsDoNotMakeAnIdlePeerLookSilent) {
    start(3);
    deliver(2, 0);
    for (int count = 0; count < 20; ++count) deliver(1, 0);
    for (const auto end = Clock::now() + 14s; Clock::now() < end; std::this_thread::sleep_for(700ms)) {
        send(1, 0);
        std::this_thread::sleep_for(5ms);
        poll(0);
    }
    deliver(2, 0);
    EXPECT_EQ(ranks[0].counters().recoveries, 0U);
}

TEST_F(SlowOnInfiniBand, EveryIdleConnectionGetsAKeepalive) {
    constexpr std::uint32_t kPeers = 1400;
    start(1 + kPeers);
    for (std::uint32_t rank = 1; rank <= kPeers; ++rank) send(0, rank);
    ASSERT_TRUE(poll_all_until([] { return received == kPeers; }));
    // Some may have had one while the others connected.
    std::this_thread::sleep_for(5s);
    {
        const std::lock_guard lock(Posts::mutex);
        Posts::readers.clear();
    }
    for (const auto end = Clock::now() + 20s; Posts::reader_count() < kPeers && Clock::now() < end;)
        std::this_thread::sleep_for(100ms);
    EXPECT_EQ(Posts::reader_count(), kPeers);
}

}  // namespace
}  // namespace btl_rdma
