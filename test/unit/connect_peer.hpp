// A whole process, as far as connections go: devices, service thread, and connections that can carry one
// word.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "btl_rdma/fabric/discovery.hpp"
#include "connect/connections.hpp"

namespace btl_rdma::test {

class ConnectPeer final : public ConnectionOwner, public Log {
  public:
    struct WordConnection final : Connection {
        WordConnection(ConnectPeer& peer, const ConnectionKey& connection_key,
                       const ConnectionEnds& connection_ends)
            : owner(peer), key(connection_key), ends(connection_ends) {
            const Device& device = *ends.local_port->device;
            region.reset(checked(
                ibv_reg_mr(device.domain.get(), &words, sizeof words, IBV_ACCESS_LOCAL_WRITE), "register"));
            completions.reset(
                checked(ibv_create_cq(device.context.get(), 4, nullptr, nullptr, 0), "create CQ"));
            ibv_qp_init_attr shape{};
            shape.send_cq = shape.recv_cq = completions.get();
            shape.cap = {2, 2, 1, 1, 0};
            shape.qp_type = IBV_QPT_RC;
            pair.reset(checked(ibv_create_qp(device.domain.get(), &shape), "create QP"));
            owner.connections_by_key[key] = this;
            ++owner.opened;
        }
        ~WordConnection() override {
            std::erase_if(owner.connections_by_key,
                          [this](const auto& entry) { return entry.second == this; });
        }

        ibv_qp* queue_pair() override { return pair.get(); }
        PrivateData local_private_data() override {
            ibv_sge entry = entry_for(words.received);
            ibv_recv_wr request{0, nullptr, &entry, 1};
            ibv_recv_wr* bad = nullptr;
            check(ibv_post_recv(pair.get(), &request, &bad), "post receive");
            PrivateData private_data;
            private_data.fill(static_cast<std::uint8_t>(owner.name.rank + 1));
            return private_data;
        }
        bool accept_private_data(const PrivateData& private_data) override {
            return private_data.back() == static_cast<std::uint8_t>(key.peer.rank + 1);
        }
        void start(const ConnectionTerms& /*terms*/) override {
            is_started = true;
            if (ends.initiator) send();
        }

        // The initiator sends its rank, and the other end answers with its own.
        bool has_exchanged() {
            ibv_wc completion{};
            while (is_started && ibv_poll_cq(completions.get(), 1, &completion) == 1) {
                if (completion.status != IBV_WC_SUCCESS) return false;
                if (completion.opcode == IBV_WC_RECV && !ends.initiator) send();
                ++completed;
            }
            return completed == 2 && words.received == kMark + (key.peer.rank & ~PeerName::kLoopbackBit);
        }

        void send() {
            words.sent = kMark + owner.name.rank;
            ibv_sge entry = entry_for(words.sent);
            ibv_send_wr request{};
            request.sg_list = &entry;
            request.num_sge = 1;
            request.opcode = IBV_WR_SEND;
            request.send_flags = IBV_SEND_SIGNALED;
            ibv_send_wr* bad = nullptr;
            check(ibv_post_send(pair.get(), &request, &bad), "post send");
        }
        ibv_sge entry_for(std::uint64_t& word) const {
            return {reinterpret_cast<std::uintptr_t>(&word), sizeof word, region->lkey};
        }

        static constexpr std::uint64_t kMark = 0x1122334455660000;
        ConnectPeer& owner;
        ConnectionKey key;
        ConnectionEnds ends;
        bool is_started = false;
        int completed = 0;
        struct {
            std::uint64_t sent = 0;
            std::uint64_t received = 0;
        } words;
        MemoryRegion region;
        CompletionQueue completions;
        QueuePair pair;
    };

    ConnectPeer(std::uint32_t rank, const ConnectSettings& settings, const std::string& host = "host",
                std::optional<int> gid_index = std::nullopt)
        : name{1, rank} {
        DiscoverySettings discovery;
        discovery.gid_index = gid_index;
        discovery.objection = [&](const Port& port) { return connector_objection(settings, port, *this); };
        fabric = discover(discovery);
        if (fabric.ports.empty()) return;
        loop = ServiceThread::create([this](const char* text) { warn(text); });
        connections = std::make_unique<Connections>(fabric, settings, name, host, *loop, *this, *this);
        loop->start();
    }
    ~ConnectPeer() override {
        if (loop) loop->stop();
        connections.reset();
    }

    template <class Action>
    auto on_loop(Action action) {
        std::packaged_task<decltype(action())()> task(action);
        auto result = task.get_future();
        std::atomic<bool> is_done = false;
        loop->post([&] {
            task();
            is_done = true;
        });
        result.wait();
        while (!is_done) std::this_thread::yield();
        return result.get();
    }

    [[nodiscard]] ModexEntry modex() const { return decode_modex(encode(connections->modex()), "host"); }

    void connect(PeerName peer, const ModexEntry& modex) {
        loop->post([this, peer, copy = std::make_shared<const ModexEntry>(modex)] {
            connections->connect({peer, 0}, copy,
                                 connections->routes(peer, *copy, copy->host == connections->modex().host));
        });
    }
    bool has_exchanged(PeerName peer) {
        return on_loop([&] {
            return connections_by_key.contains({peer, 0}) &&
                   connections_by_key.at({peer, 0})->has_exchanged();
        });
    }
    void drop(PeerName peer) {
        on_loop([&] { connections->drop({peer, 0}, connections_by_key.at({peer, 0})->ends.id); });
    }

    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override {
        return std::make_unique<WordConnection>(*this, key, ends);
    }
    void set_aside(Connection& connection) override {
        connections_by_key.erase(static_cast<WordConnection&>(connection).key);
    }
    void lost(const ConnectionKey& /*key*/, const std::string& /*reason*/) override { ++losses; }
    void failed(const ConnectionKey& /*key*/, const ConnectFailure& given) override {
        failure = given;
        has_failed = true;
    }
    void explain(const std::string& line) override { trace(line); }
    void trace(const std::string& line) override {
        if (is_verbose) warn(line);
    }
    void warn(const std::string& line) override {
        std::fprintf(stderr, "rank %u: %s\n", name.rank, line.c_str());
    }

    static inline bool is_verbose = false;
    PeerName name;
    Fabric fabric;
    std::map<ConnectionKey, WordConnection*> connections_by_key;  // the loop's
    std::atomic<int> opened = 0;
    std::atomic<int> losses = 0;
    std::atomic<bool> has_failed = false;
    ConnectFailure failure;
    std::unique_ptr<ServiceThread> loop;
    std::unique_ptr<Connections> connections;
};

template <class Condition>
bool eventually(Condition condition, Clock::duration limit = std::chrono::seconds(30)) {
    for (const auto end = Clock::now() + limit; Clock::now() < end;
         std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        if (condition()) return true;
    }
    return false;
}

}  // namespace btl_rdma::test
