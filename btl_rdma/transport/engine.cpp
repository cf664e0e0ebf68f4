#include "btl_rdma/transport/engine.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// Nothing is lost if a farewell goes unanswered.
constexpr Clock::duration kFarewellPatience = 2s;
// A peer that is stopped gives nothing back.
constexpr Clock::duration kPatienceForRoom = 3s;

struct Nobody {
    static constexpr std::uint8_t kUsualTag = 0;
    static void on_message(Peer& /*peer*/, std::uint8_t /*tag*/, Bytes /*bytes*/) {}
    static void on_sent(Outgoing& /*outgoing*/) {}
    static void on_transferred(Transfer& /*transfer*/) {}
    static void on_peer_failed(Peer& /*peer*/) {}
};

}  // namespace

Engine::Engine(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime)
    : shared_(fabric, memory, std::move(settings), runtime), supervisor_(shared_) {
    if (!shared_.settings.connect.loopback)
        local_access_.emplace(memory.windows(), supervisor_.connections().modex().token, runtime);
}

// A device's atomics are atomic only against that same device, which the node's own ranks must reach too.
AtomicsWay Engine::atomics_way() const {
    const auto& devices = shared_.fabric.devices;
    const bool is_possible = devices.size() == 1 && devices.front()->limits.atomic_cap != IBV_ATOMIC_NONE &&
                             shared_.settings.connect.loopback;
    return is_possible && !shared_.settings.emulate_atomics ? AtomicsWay::kByDevice : AtomicsWay::kEmulated;
}

std::vector<std::uint8_t> Engine::modex() const {
    ModexEntry modex = supervisor_.connections().modex();
    modex.transport = {static_cast<std::uint8_t>(atomics_way())};
    return encode(modex);
}

std::string Engine::connectors_of(const Port& port) const {
    return connector_names(supervisor_.connections().modex().listen_ports.at(port.index));
}

bool Engine::make_room(const std::function<bool()>& fits) {
    const Clock::time_point deadline = Clock::now() + kPatienceForRoom;
    for (bool expects_more = true; expects_more && Clock::now() < deadline;) {
        expects_more = supervisor_.shed_memory(deadline);
        if (fits()) return true;
        std::this_thread::sleep_for(1ms);
    }
    return false;
}

std::optional<ContactSheet> Engine::look_up(PeerName name, bool same_host) {
    const std::optional<std::vector<std::uint8_t>> bytes =
        name == shared_.settings.self.loopback_name() ? modex() : shared_.runtime.fetch_modex(name);
    if (!bytes) return std::nullopt;
    auto modex = std::make_shared<const ModexEntry>(decode_modex(*bytes, shared_.settings.host));
    std::vector<Route> routes = supervisor_.connections().routes(name, *modex, same_host);
    if (routes.empty()) return std::nullopt;
    return ContactSheet{std::move(modex), std::move(routes)};
}

Peer* Engine::add_peer(PeerName name, bool same_host) {
    if (name == shared_.settings.self) name = name.loopback_name();
    Peer& peer = shared_.peers.find_or_add(name);
    // The sheet is not kept: most peers that are added are never addressed.
    if (!must_put_off_fetch(peer) && !look_up(name, same_host)) return nullptr;
    peer.same_host = same_host;
    return &peer;
}

Peer* Engine::add_peer_for_windows(PeerName name) {
    const bool is_self = name == shared_.settings.self;
    if (!local_access_ || (!is_self && !shared_.runtime.fetch_modex(name))) return nullptr;
    Peer& peer = shared_.peers.find_or_add(is_self ? name.loopback_name() : name);
    peer.same_host = peer.is_out_of_reach = true;
    return &peer;
}

void Engine::transfer_on_host(Peer& peer, Transfer& transfer) {
    std::optional<std::string> problem;
    if (transfer.length != 0)
        problem = peer.name.is_loopback() ? transfer_to_self(transfer) : transfer_by_socket(peer, transfer);
    shared_.gate.pass([&] {
        if (!problem) return shared_.finish(transfer);
        // The operation then fails after the reason has been given.
        Channel& channel = shared_.channel_of(peer);
        channel.condemn(*problem);
        channel.submit(transfer);
    });
}

std::optional<std::string> Engine::transfer_to_self(const Transfer& transfer) {
    if (!transfer.window.exists() && !transfer.is_atomic()) {
        auto* remote = reinterpret_cast<std::byte*>(transfer.remote);
        transfer.kind == TransferKind::kPut ? std::memmove(remote, transfer.local, transfer.length)
                                            : std::memmove(transfer.local, remote, transfer.length);
        return std::nullopt;
    }
    const Refusal refusal =
        serve(shared_.memory.windows(), operation_of(transfer), request_for(transfer, 0, transfer.length),
              {transfer.local, transfer.length});
    return refusal == Refusal::kNone ? std::nullopt : std::optional<std::string>(describe(refusal));
}

std::optional<std::string> Engine::transfer_by_socket(Peer& peer, const Transfer& transfer) {
    try {
        if (!local_access_->is_connected(peer)) {
            const auto modex = shared_.runtime.fetch_modex(peer.name).value_or(std::vector<std::uint8_t>{});
            local_access_->connect(peer, decode_modex(modex, shared_.settings.host).token);
        }
        local_access_->carry_out(peer, transfer);
        return std::nullopt;
    } catch (const Error& error) {
        return error.what();
    }
}

void Engine::make_channel(Peer& peer) {
    if (!must_put_off_fetch(peer)) return fetch_contact(peer);
    // The peer's own connection serves until `progress` has fetched the modex entry.
    shared_.gate.pass([&] { shared_.channel_of(peer).ask_for_contact(); });
}

void Engine::fetch_contact(Peer& peer) {
    if (is_runtime_gone_) {
        return shared_.gate.pass([&] { shared_.channel_of(peer).on_connect_failed(true); });
    }
    std::optional<ContactSheet> contact;
    std::string problem = peer.is_out_of_reach
                              ? "with btl_rdma_loopback=0, messages within a host need the shared-memory BTL"
                              : "no port of this host has a route to it. Check the addresses of both hosts";
    try {
        contact = look_up(peer.name, peer.same_host);
    } catch (const Error& error) {
        problem = error.what();
    }
    shared_.gate.pass([&] {
        Channel& channel = shared_.channel_of(peer);
        if (channel.contact()) return;  // another thread was faster
        contact ? channel.set_contact(std::move(*contact)) : channel.condemn(problem);
    });
    peer.is_introduced.store(true, std::memory_order_release);
}

void Engine::announce_traffic() {
    if (shared_.is_finishing || shared_.counters.connections == 0) return;
    has_announced_traffic_ = true;
    shared_.runtime.expect_traffic();
}

void Engine::count(const Transfer& transfer) {
    if (transfer.failed) return;
    if (transfer.is_atomic()) {
        ++shared_.counters.atomics;
    } else if (transfer.kind == TransferKind::kPut) {
        ++shared_.counters.puts;
        shared_.counters.bytes_put += transfer.length;
    } else {
        ++shared_.counters.gets;
        shared_.counters.bytes_got += transfer.length;
    }
}

void Engine::remove_peer(Peer& peer) {
    if (local_access_) local_access_->disconnect(peer);
    shared_.gate.pass([&peer] {
        if (peer.channel != nullptr) peer.channel->leave();
    });
}

// False once every channel has left.
bool Engine::poll_while_finishing(bool& has_undelivered_work) {
    const int events = threading() == Threading::kSingle ? progress<Threading::kSingle, Nobody>()
                                                         : progress<Threading::kMultiple, Nobody>();
    // The service thread may need this processor.
    if (events == 0) std::this_thread::sleep_for(200us);
    return shared_.gate.pass([&] {
        bool is_busy = has_undelivered_work = false;
        for (const auto& channel : shared_.channels) {
            if (channel->has_left()) continue;
            is_busy = true;
            has_undelivered_work = has_undelivered_work || channel->has_undelivered_work();
            channel->leave();
        }
        return is_busy;
    });
}

void Engine::finish() {
    is_runtime_gone_ = true;
    shared_.gate.pass([this] { shared_.is_finishing = true; });
    const Clock::time_point start = Clock::now();
    bool has_undelivered_work = false;
    while (poll_while_finishing(has_undelivered_work)) {
        const Clock::duration waited = Clock::now() - start;
        if (waited < kFarewellPatience) continue;
        if (!has_undelivered_work) return;
        if (waited < shared_.settings.connect.timeout) continue;
        return shared_.runtime.warn(
            "ending although a peer has not confirmed its last messages; it is stopped, or the link is down");
    }
}

}  // namespace btl_rdma
