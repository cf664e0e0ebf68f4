// The BTL's side of shared_transport.hpp.
#include "btl_rdma/mca/btl/gpu_access.hpp"
#include "btl_rdma/mca/btl/handles.hpp"
#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/shared_transport.hpp"

namespace btl_rdma {
namespace {

using matching::Envelope;
using matching::kEagerTag;

constexpr std::uint32_t kRoute = 1;

template <Threading Mode>
[[gnu::noinline]] bool send_by_receive_buffer(Peer& peer, Envelope envelope, const std::byte* payload,
                                              std::size_t size) noexcept {
    return transport().send<Mode>(peer, {bytes_of(envelope), {payload, size}, kEagerTag}, nullptr);
}

template <Threading Mode>
bool send_now(void* target, Envelope envelope, const std::byte* payload, std::size_t size) noexcept {
    constexpr std::size_t kMostForRing = TxWindow::kRingPreferredBytes - kHeaderBytes - sizeof envelope;
    Peer& peer = *static_cast<Peer*>(target);
    if (size <= kMostForRing &&
        transport().send_fast<Mode>(peer, {bytes_of(envelope), {payload, size}, kEagerTag})) [[likely]] {
        return true;
    }
    return send_by_receive_buffer<Mode>(peer, envelope, payload, size);
}

template <Threading Mode>
bool send_or_queue(Peer& peer, Outgoing& outgoing) {
    const Message message = outgoing.message;
    return (!message.is_urgent && transport().send_fast<Mode>(peer, message)) ||
           transport().send<Mode>(peer, message, &outgoing);
}

bool is_single() { return transport().threading() == Threading::kSingle; }

class Sharing final : public SharedTransport {
  public:
    void set_assistant(Assistant* assistant, bool has_one_thread) override {
        transport().set_assistant(assistant, has_one_thread);
    }
    void attach(const PmlUpcalls& upcalls) override { serve_pml(upcalls, transport().threading()); }
    void detach() override {
        transport().set_assistant(nullptr, false);
        attach({[](const std::byte*, std::size_t) noexcept {}, [](std::uint8_t, Pieces) noexcept {},
                [](Outgoing&) noexcept {}, [](Transfer&) noexcept {}});
    }

    BiasedLock& lock() override { return transport().lock(); }
    [[nodiscard]] Progress progress() const override { return mca_btl_rdma_component.btl_progress; }
    void keep_watch() override { transport().keep_watch(); }

    void describe(matching::Link& link, Peer& peer) const override {
        link.send_now = is_single() ? send_now<Threading::kSingle> : send_now<Threading::kMultiple>;
        link.target = &peer;
        link.most_eager_bytes = std::min(module.btl_eager_limit, kMaxMessageBytes);
        link.most_now_bytes =
            std::clamp(link.most_eager_bytes, sizeof(Envelope), kMaxBodyBytes) - sizeof(Envelope);
        link.most_piece_bytes = std::clamp(module.btl_max_send_size, kSegmentBytes / 8, kMaxMessageBytes);
        link.most_fetch_bytes = most_chunk_bytes(memory());
        if (const GpuMemory* gpu = memory().gpu(); gpu != nullptr && gpu->mode() != GpuMode::kOff) {
            link.most_staged_bytes = StagingBuffers::kBytes;
            link.most_staged_fetches = StagingBuffers::kMostInFlight;
        }
        link.route = kRoute;
        link.is_direct = !peer.name.is_loopback();
    }
    void prepare(Peer& peer) override { transport().devices_for(peer); }

    bool send(Peer& peer, Outgoing& outgoing, const ServiceGuard* service) override {
        if (service != nullptr) return transport().send(*service, peer, Message(outgoing.message), &outgoing);
        return is_single() ? send_or_queue<Threading::kSingle>(peer, outgoing)
                           : send_or_queue<Threading::kMultiple>(peer, outgoing);
    }

    const Keys* register_source(Peer& peer, Bytes& bytes) override {
        if (!allows_rendezvous_by_read()) return nullptr;
        const Keys* keys = memory().acquire(bytes.data(), bytes.size(), kRemoteRead | kRelaxedOrder,
                                            peer.devices.for_transfer(bytes.size()));
        return keys != nullptr ? keys : register_gpu_source(&peer, bytes, Parts::kAllowed);
    }

    bool fetch(Peer& peer, matching::Fetch& fetch, const ServiceGuard* service) override {
        // A read needs the peer's modex entry, which the service thread cannot fetch.
        if ((service != nullptr && !peer.is_resolved) || fetch.key_bytes != kPublishedKeyBytes ||
            !address_to(reinterpret_cast<const mca_btl_base_registration_handle_t*>(fetch.keys()), fetch))
            return false;
        const DeviceSet devices = transport().devices_for(peer).for_transfer(fetch.length);
        if (fetch.sink != matching::Fetch::Sink::kHost || fetch.window.is_on_gpu()) [[unlikely]] {
            prepare_gpu_fetch(peer, fetch, service);
        } else {
            fetch.local_keys = memory().acquire(fetch.local, fetch.length, kGetSinkAccess, devices);
        }
        if (fetch.local_keys == nullptr) return false;
        if (service != nullptr) {
            Transport::submit(*service, peer, fetch);
        } else {
            is_single() ? transport().submit<Threading::kSingle>(peer, fetch)
                        : transport().submit<Threading::kMultiple>(peer, fetch);
        }
        return true;
    }

    void end_fetch(matching::Fetch& fetch) override {
        fetch.sink == matching::Fetch::Sink::kHost ? memory().release(fetch.local_keys)
                                                   : finish_gpu_fetch(fetch);
    }
    void release(const Keys* keys) override { memory().release(keys); }
    std::byte* take_staging_buffer() override { return memory().gpu()->staging().take_to_offer(); }
    void give_back_staging_buffer(std::byte* buffer) override { memory().gpu()->staging().give_back(buffer); }
    void count_staged(std::size_t bytes) override { btl_rdma::count_staged(bytes); }
    void give_up(Peer& peer, const std::string& reason) override { transport().give_up(peer, reason); }
};

constinit Sharing sharing;

}  // namespace
}  // namespace btl_rdma

btl_rdma::SharedTransport* mca_btl_rdma_shared_transport(const char* stamp) {
    return btl_rdma::is_running() && stamp == btl_rdma::build_stamp() ? &btl_rdma::sharing : nullptr;
}
