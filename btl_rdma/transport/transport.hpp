// The front of the transport. docs/architecture.md shows what lies behind it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/transport/peer_resolver.hpp"
#include "btl_rdma/transport/rma/local_access.hpp"
#include "btl_rdma/transport/rma/registration_pipeline.hpp"
#include "btl_rdma/transport/service/service.hpp"
#include "btl_rdma/transport/worker/worker.hpp"

namespace btl_rdma {

// Its members are for the application's threads. Every `Mode` must be what `threading` returns.
class Transport {
  public:
    // Throws Error. The fabric must have at least one port.
    Transport(const Fabric& fabric, Memory& memory, TransportSettings settings, Runtime& runtime);

    [[nodiscard]] Threading threading() const { return worker_.lock().threading(); }
    // What this process must publish, for its peers to get from Runtime::fetch_modex.
    [[nodiscard]] std::vector<std::uint8_t> modex() const { return resolver_.own_modex(); }
    // The names of the connectors that listen on the port.
    [[nodiscard]] std::string connectors_of(const Port& port) const;
    // The devices that could not be set up, and why.
    const std::vector<SkippedPort>& skipped_devices() { return worker_.receiver().devices().skipped(); }
    // Any thread may call this, whatever `threading` is. It holds nobody up.
    [[nodiscard]] Counters counters() const { return worker_.statistics().snapshot(); }
    // As Statistics::copy_details_to, and also for any thread.
    void copy_details_to(report::Record& record) const { worker_.statistics().copy_details_to(record); }
    // Unpins what traffic has added to the pools until `fits` returns true, which is the result. That takes
    // the peers' help, so it may wait for a moment.
    bool make_room(const std::function<bool()>& fits);

    // Connects nothing. Null if the peer cannot be reached. Throws Error if its modex entry cannot be
    // understood.
    Peer* add_peer(PeerName name, bool same_host);
    // Adds a process of this host that no port reaches. It gets transfers on its windows, and no messages.
    // Null unless loopback is off.
    Peer* add_peer_for_windows(PeerName name);
    // Closes the peer's connections once they have delivered everything. The peer may be added again.
    void remove_peer(Peer& peer);
    // Closes all connections in that way, and waits for it, but not for ever. Nothing is reported any more.
    void finish();

    // The inlined send path, for a small message to a busy peer. True if the message has been handed to the
    // device. False has no effect, and the caller then uses `send`.
    template <Threading Mode>
    [[gnu::always_inline]] bool send_fast(Peer& peer, const Message& message) {
        return worker_.lock().try_with<Mode>([&](const Locked& proof) __attribute__((always_inline)) {
            Endpoint* const endpoint = EndpointTable::find(proof, peer);
            return endpoint != nullptr && endpoint->send_fast(message);
        });
    }
    // The queued send path, for up to kMaxMessageBytes. True if the message has been handed to the device.
    // Otherwise it waits in `waiter`, and its bytes must stay until `on_sent`; or, if `waiter` is null, it is
    // not sent.
    template <Threading Mode>
    [[gnu::always_inline]] bool send(Peer& peer, const Message& message, Outgoing* waiter) {
        resolver_.prepare(peer);
        const AppGuard<Mode> guard(worker_.lock());
        return EndpointTable::find(guard, peer)->send(message, waiter);
    }
    // Where to register the buffers of transfers between this process and the peer.
    const RailDevices& devices_for(Peer& peer) {
        if (!peer.name.is_loopback() && !peer.is_out_of_reach.load(std::memory_order_relaxed))
            resolver_.prepare(peer);
        return peer.devices;
    }
    // Whether a device would move the bytes of the transfer, and no processor.
    static bool is_moved_by_device(const Peer& peer, const Transfer& transfer) {
        return !peer.name.is_loopback() && !peer.is_out_of_reach.load(std::memory_order_relaxed) &&
               !transfer.is_served() && !transfer.is_atomic();
    }
    // Where to register the local buffer of such a transfer, if either end is GPU memory. `nearest` are the
    // devices nearest to that buffer's GPU, or 0. `service` is null on an application thread.
    DeviceSet plan_for_gpu(Peer& peer, const Transfer& transfer, DeviceSet nearest,
                           const ServiceGuard* service);
    // Starts a put, a get or an atomic. When `on_transferred` comes, its bytes are in place.
    template <Threading Mode>
    void submit(Peer& peer, Transfer& transfer) {
        if (is_done_on_host(peer, transfer)) [[unlikely]] {
            return transfer_on_host(peer, transfer);
        }
        resolver_.prepare(peer);
        const AppGuard<Mode> guard(worker_.lock());
        EndpointTable::find(guard, peer)->submit(transfer);
    }

    // Takes the peer for dead. Its work fails, and no buffer of that work is read any more.
    void give_up(Peer& peer, const std::string& reason);

    // For a user with an Assistant. `set_assistant` is that of Service, and may change `threading`.
    void set_assistant(Assistant* assistant, bool has_one_thread) {
        service_.set_assistant(assistant, has_one_thread);
    }
    // Call this after an application thread has made the assistant busy.
    void keep_watch() { service_.keep_watch(); }
    // With kSingle, an AppGuard on this lock keeps the assistant out.
    BiasedLock& lock() { return worker_.lock(); }
    // The assistant's own `send` and `submit`, for another process. A transfer's peer is resolved.
    bool send(const ServiceGuard& proof, Peer& peer, const Message& message, Outgoing* waiter) {
        return worker_.endpoints().find_or_add(proof, peer).send(message, waiter);
    }
    static void submit(const ServiceGuard& proof, Peer& peer, Transfer& transfer) {
        EndpointTable::find(proof, peer)->submit(transfer);
    }

    // Returns the number of events. It reports to these static members of User, which may call the transport:
    //   on_message(Peer&, tag, Bytes), the same with up to kMostPieces Pieces,
    //   on_sent(Outgoing&), on_transferred(Transfer&), on_peer_failed(Peer&)
    template <Threading Mode, class User>
    [[gnu::always_inline]] int progress() {
        return worker_.progress<Mode, User>([this](Peer& peer) { resolver_.resolve(peer); });
    }

  private:
    // Whether a processor does the transfer, and no device.
    [[nodiscard]] bool is_done_on_host(const Peer& peer, const Transfer& transfer) const {
        if (transfer.length == 0) return true;
        if (!peer.name.is_loopback()) return peer.is_out_of_reach.load(std::memory_order_relaxed);
        return !transfer.is_atomic() || transfer.is_served() || resolver_.emulates_atomics();
    }
    void transfer_on_host(Peer& peer, Transfer& transfer);
    // Both throw Error.
    void transfer_to_self(const Transfer& transfer);
    void transfer_by_socket(LocalAccess& access, const Peer& peer, const Transfer& transfer);

    enum class Leaving : std::uint8_t { kDone, kAwaitsFarewells, kAwaitsDelivery };
    Leaving poll_while_finishing();

    const TransportSettings settings_;
    Runtime& runtime_;
    Memory& memory_;
    Worker worker_;
    Service service_;
    PeerResolver resolver_;
    std::unique_ptr<LocalAccess> local_access_;  // null unless loopback is off
};

// Pins what a transport pins at its start, and unpins it again. Throws Error if that cannot be done.
void try_pinning_transport_memory(const Fabric& fabric, Memory& memory);

}  // namespace btl_rdma
