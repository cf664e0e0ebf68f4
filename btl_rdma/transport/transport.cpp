#include "btl_rdma/transport/transport.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// The wait for farewells is short, since nothing is lost if one goes unanswered.
constexpr Clock::duration kFarewellPatience = 2s;
// The wait for memory is bounded, since a peer that is stopped gives nothing back.
constexpr Clock::duration kPatienceForRoom = 3s;

// The User of `progress` while the transport finishes.
struct Nobody {
    static void on_message(Peer& /*peer*/, std::uint8_t /*tag*/, auto /*bytes*/) {}
    static void on_sent(Outgoing& /*outgoing*/) {}
    static void on_transferred(Transfer& /*transfer*/) {}
    static void on_peer_failed(Peer& /*peer*/) {}
};

}  // namespace

void try_pinning_transport_memory(const Fabric& fabric, Memory& memory) {
    const SendPools send_pools(memory);
    const DeviceTable devices(fabric, memory, TransportSettings().expected_peers);
    const RegistrationPipeline pipeline(memory);
}

Transport::Transport(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime)
    : settings_(std::move(settings)),
      runtime_(runtime),
      memory_(memory),
      worker_(fabric, memory, settings_, runtime),
      service_(fabric, memory, settings_, runtime, worker_),
      resolver_(fabric, settings_, runtime, service_.connections(), worker_.lock(), worker_.endpoints()) {
    if (!settings_.connect.loopback)
        local_access_ =
            std::make_unique<LocalAccess>(memory.windows(), service_.connections().modex().token, runtime);
}

std::string Transport::connectors_of(const Port& port) const {
    return connector_names(service_.connections().modex().listen_ports.at(port.index));
}

bool Transport::make_room(const std::function<bool()>& fits) {
    const Clock::time_point deadline = Clock::now() + kPatienceForRoom;
    for (bool expects_more = true; expects_more && Clock::now() < deadline;) {
        expects_more = service_.shed_memory(deadline);
        if (fits()) return true;
        std::this_thread::sleep_for(1ms);
    }
    return false;
}

Peer* Transport::add_peer(PeerName name, bool same_host) {
    Peer& peer = worker_.endpoints().peer(name == settings_.self ? name.loopback_name() : name);
    if (!resolver_.is_reachable(peer, same_host)) return nullptr;
    peer.same_host = same_host;
    return &peer;
}

Peer* Transport::add_peer_for_windows(PeerName name) {
    const bool is_self = name == settings_.self;
    if (!local_access_ || (!is_self && !runtime_.fetch_modex(name))) return nullptr;
    Peer& peer = worker_.endpoints().peer(is_self ? name.loopback_name() : name);
    peer.same_host = peer.is_out_of_reach = true;
    return &peer;
}

void Transport::remove_peer(Peer& peer) {
    if (local_access_) local_access_->disconnect(peer.name);
    worker_.lock().with([&](const Locked& proof) {
        if (Endpoint* endpoint = EndpointTable::find(proof, peer)) endpoint->leave();
    });
}

void Transport::give_up(Peer& peer, const std::string& reason) {
    worker_.lock().with([&](const Locked& proof) {
        if (Endpoint* endpoint = EndpointTable::find(proof, peer)) endpoint->fail_permanently(reason);
    });
}

DeviceSet Transport::plan_for_gpu(Peer& peer, const Transfer& transfer, DeviceSet nearest,
                                  const ServiceGuard* service) {
    const auto plan = [&](const Locked& proof) {
        return EndpointTable::find(proof, peer)->plan_for_gpu(transfer, nearest);
    };
    if (service != nullptr) return plan(*service);
    resolver_.prepare(peer);
    return worker_.lock().with(plan);
}

void Transport::transfer_on_host(Peer& peer, Transfer& transfer) {
    try {
        if (transfer.length != 0)
            peer.name.is_loopback() ? transfer_to_self(transfer)
                                    : transfer_by_socket(*local_access_, peer, transfer);
    } catch (const Error& error) {
        // The transfer fails through its endpoint, and so only after the reason has been reported.
        return worker_.lock().with([&](const Locked& proof) {
            Endpoint& endpoint = worker_.endpoints().find_or_add(proof, peer);
            endpoint.fail_permanently(error.what());
            endpoint.submit(transfer);
        });
    }
    worker_.lock().with([&](const Locked& /*proof*/) {
        PeerCounters within_host;
        worker_.statistics().count(transfer, within_host);
        worker_.deferred().transferred().push(transfer);
    });
}

void Transport::transfer_to_self(const Transfer& transfer) {
    if (!transfer.window.exists() && !transfer.is_atomic()) {
        auto* remote = reinterpret_cast<std::byte*>(transfer.remote);
        const bool is_put = transfer.kind == TransferKind::kPut;
        if (!memory_.copy(is_put ? remote : transfer.local, is_put ? transfer.local : remote,
                          transfer.length))
            throw Error(kGpuFailure);
        return;
    }
    const Refusal refusal =
        serve(memory_.windows(), operation_of(transfer), request_for(transfer, 0, transfer.length),
              {transfer.local, transfer.length});
    if (refusal != Refusal::kNone) throw Error(describe(refusal));
}

void Transport::transfer_by_socket(LocalAccess& access, const Peer& peer, const Transfer& transfer) {
    if (!access.is_connected(peer.name)) {
        const auto modex = runtime_.fetch_modex(peer.name).value_or(std::vector<std::uint8_t>{});
        access.connect(peer.name, decode_modex(modex, settings_.host).token);
    }
    access.carry_out(peer.name, transfer);
}

Transport::Leaving Transport::poll_while_finishing() {
    const int events = threading() == Threading::kSingle ? progress<Threading::kSingle, Nobody>()
                                                         : progress<Threading::kMultiple, Nobody>();
    // The service thread may need this processor.
    if (events == 0) std::this_thread::sleep_for(200us);
    return worker_.lock().with([&](const Locked& proof) {
        Leaving leaving = Leaving::kDone;
        for (const auto& endpoint : worker_.endpoints().all(proof)) {
            if (endpoint->has_left()) continue;
            leaving = std::max(leaving, endpoint->has_undelivered_work() ? Leaving::kAwaitsDelivery
                                                                         : Leaving::kAwaitsFarewells);
            endpoint->leave();
        }
        return leaving;
    });
}

void Transport::finish() {
    resolver_.begin_finishing();
    service_.begin_finishing();
    worker_.lock().with([this](const Locked& proof) { worker_.begin_finishing(proof); });
    const Clock::time_point start = Clock::now();
    for (Leaving leaving = poll_while_finishing(); leaving != Leaving::kDone;
         leaving = poll_while_finishing()) {
        const Clock::duration waited = Clock::now() - start;
        if (waited < kFarewellPatience) continue;
        if (leaving == Leaving::kAwaitsFarewells) return;
        if (waited < settings_.connect.timeout) continue;
        return runtime_.warn(
            "ending although a peer has not confirmed its last messages; it is stopped, or the link is down");
    }
}

}  // namespace btl_rdma
