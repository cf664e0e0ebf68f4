#include "btl_rdma/mca/btl/module.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "btl_rdma/mca/btl/handles.hpp"
#include "btl_rdma/mca/btl/remote_access.hpp"
#include "btl_rdma/mca/btl/sending.hpp"
#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/report.hpp"
#include "btl_rdma/mca/runtime.hpp"
#include "btl_rdma/mca/shared_transport.hpp"

namespace btl_rdma {

mca_btl_base_module_t module;

namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kHeaderRoom = 128;  // so that a round payload is still eager
constexpr std::size_t kFastEagerPayload = 16 * kKiB;

constexpr std::uint32_t kFlagsForWindows =
    MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS;
constexpr std::uint32_t kAtomicsForWindows = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;

mca_btl_base_module_error_cb_fn_t error_callback = nullptr;
RecvDescriptor recv_descriptor;

// The reason has been given. Open MPI ends the job, unless it tolerates failed processes.
void report_failure(opal_proc_t* process) {
    if (error_callback == nullptr) _exit(EXIT_FAILURE);
    std::string text = "the rdma BTL (see its message above)";
    error_callback(&module, MCA_BTL_ERROR_FLAGS_FATAL, process, text.data());
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_tag(const Peer& peer, std::uint8_t tag) {
    end_job("rank " + std::to_string(peer.name.rank) + " sent a message with tag " + std::to_string(tag) +
            ", which nothing here receives. Check that all ranks use the same pml and osc components");
}

// Gives the segments of `recv_descriptor` to the tag's receiver.
[[gnu::always_inline]] inline void hand_over(Peer& peer, std::uint8_t tag) {
    if (tag == MCA_BTL_TAG_MAX || mca_btl_base_active_message_trigger[tag].cbfunc == nullptr) [[unlikely]] {
        refuse_tag(peer, tag);
    }
    recv_descriptor.hand_to(mca_btl_base_active_message_trigger[tag], &module, endpoint_of(peer), tag);
}

[[gnu::cold, gnu::noinline]] void hand_over_copy(Peer& peer, std::uint8_t tag, Bytes bytes) {
    alignas(16) std::array<std::byte, 2 * kOverrunMessageBytes> copy{};
    std::ranges::copy(bytes, copy.begin());
    recv_descriptor.set_segment(0, copy.data(), bytes.size());
    hand_over(peer, tag);
}

void hand_over_joined(Peer& peer, std::uint8_t tag, Pieces pieces) {
    alignas(16) static std::array<std::byte, kMaxMessageBytes> whole;
    std::byte* end = whole.data();
    for (const Bytes piece : pieces) end = std::ranges::copy(piece, end).out;
    recv_descriptor.set_segment(0, whole.data(), end - whole.data());
    hand_over(peer, tag);
}

template <Threading Mode>
struct OpenMpi {
    [[gnu::always_inline]] static void on_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
        if (is_overrun_by_receiver(tag, bytes.size())) [[unlikely]] {
            return hand_over_copy(peer, tag, bytes);
        }
        recv_descriptor.set_segment(0, bytes.data(), bytes.size());
        hand_over(peer, tag);
    }
    static void on_message(Peer& peer, std::uint8_t tag, Pieces pieces) {
        if (needs_one_segment(tag)) return hand_over_joined(peer, tag, pieces);
        static_assert(kMostPieces <= MCA_BTL_DES_MAX_SEGMENTS);
        for (std::size_t i = 0; i < pieces.size(); ++i)
            recv_descriptor.set_segment(i, pieces[i].data(), pieces[i].size());
        recv_descriptor.set_segment_count(pieces.size());
        hand_over(peer, tag);
        recv_descriptor.set_segment_count(1);
    }
    static void on_sent(Outgoing& outgoing) { Sending<Mode>::complete(outgoing); }
    static void on_transferred(Transfer& transfer) { RemoteAccess<Mode>::complete(transfer); }
    static void on_peer_failed(Peer& peer) {
        report_failure(opal_proc_for_name({peer.name.job, peer.name.rank & ~PeerName::kLoopbackBit}));
    }
};

PmlUpcalls pml;

// ob1 has a `progress` of its own, and so does not pay for these tests.
template <Threading Mode>
struct OwnPml : OpenMpi<Mode> {
    [[gnu::always_inline]] static void on_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
        if (tag == matching::kEagerTag) [[likely]] {
            return pml.on_eager(bytes.data(), bytes.size());
        }
        on_other_message(peer, tag, bytes);
    }
    [[gnu::noinline]] static void on_other_message(Peer& peer, std::uint8_t tag, Bytes bytes) {
        matching::is_matching_tag(tag) ? pml.on_message(tag, {&bytes, 1})
                                       : OpenMpi<Mode>::on_message(peer, tag, bytes);
    }
    static void on_message(Peer& peer, std::uint8_t tag, Pieces pieces) {
        matching::is_matching_tag(tag) ? pml.on_message(tag, pieces)
                                       : OpenMpi<Mode>::on_message(peer, tag, pieces);
    }
    static void on_sent(Outgoing& outgoing) {
        matching::is_matching_tag(outgoing.message.tag) ? pml.on_sent(outgoing)
                                                        : OpenMpi<Mode>::on_sent(outgoing);
    }
    static void on_transferred(Transfer& transfer) {
        matching::is_matching_tag(transfer.tag) ? pml.on_transferred(transfer)
                                                : OpenMpi<Mode>::on_transferred(transfer);
    }
};

template <Threading Mode, template <Threading> class User>
int progress() noexcept {
    return transport().progress<Mode, User<Mode>>();
}

template <Threading Mode, template <Threading> class User = OpenMpi>
void install() {
    mca_btl_rdma_component.btl_progress = progress<Mode, User>;
    Sending<Mode>::install();
    RemoteAccess<Mode>::install();
}

// Whether another module would win the messages to this process, or to the others of its host.
bool has_better_module(bool for_self) {
    mca_btl_base_selected_module_t* other = nullptr;
    OPAL_LIST_FOREACH(other, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
        const std::string_view name = other->btl_component->btl_version.mca_component_name;
        if (other->btl_module->btl_exclusivity > module.btl_exclusivity && (name == "self") == for_self)
            return true;
    }
    return false;
}

Peer* add_peer(const opal_proc_t& process) {
    const PeerName name{process.proc_name.jobid, process.proc_name.vpid};
    const bool is_self = name == own_name();
    const bool same_host = is_self || OPAL_PROC_ON_LOCAL_NODE(process.proc_flags);
    if (Peer* peer = transport().add_peer(name, same_host)) return peer;
    if (!same_host) on_unreachable(process);
    // A window needs one module that reaches all of its ranks. Shared memory does not span jobs.
    const bool is_served = same_host && name.job == own_name().job && has_better_module(is_self);
    return is_served ? transport().add_peer_for_windows(name) : nullptr;
}

int add_peers(mca_btl_base_module_t* /*btl*/, std::size_t count, opal_proc_t** processes,
              mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
        const opal_proc_t& process = *processes[i];
        endpoints[i] = nullptr;
        try {
            Peer* peer = add_peer(process);
            if (peer == nullptr) continue;
            endpoints[i] = published_endpoint_of(*peer);
            if (reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(i));
        } catch (const std::exception& error) {
            // Such as another wire version. Going on would put the job on TCP without anybody having chosen
            // that.
            end_job(error.what());
        }
    }
    return OPAL_SUCCESS;
}

int remove_peers(mca_btl_base_module_t* /*btl*/, std::size_t count, opal_proc_t** /*processes*/,
                 mca_btl_base_endpoint_t** endpoints) noexcept {
    for (std::size_t i = 0; i < count && is_running(); ++i) {
        if (endpoints[i] != nullptr) transport().remove_peer(peer_of(endpoints[i]));
    }
    return OPAL_SUCCESS;
}

int finalize(mca_btl_base_module_t* /*btl*/) noexcept {
    stop_plugin();
    free_descriptors();
    free_accesses();
    return OPAL_SUCCESS;
}

int register_error_callback(mca_btl_base_module_t* /*btl*/,
                            mca_btl_base_module_error_cb_fn_t callback) noexcept {
    error_callback = callback;
    return OPAL_SUCCESS;
}

// A rendezvous costs a round trip, and saves copies that matter only when the link is nearly as fast as they
// are. A software device makes copies of its own either way.
std::size_t eager_payload_for(const Port& port) {
    if (port.megabits_per_second >= 50000) return kFastEagerPayload;
    return port.device->capabilities.is_software && port.megabits_per_second < 25000 ? 128 * kKiB : 32 * kKiB;
}

}  // namespace

void end_job(const std::string& reason) {
    say(reason);
    report_error(reason);
    report_failure(nullptr);
    _exit(EXIT_FAILURE);
}

void serve_pml(const PmlUpcalls& upcalls, Threading threading) {
    pml = upcalls;
    threading == Threading::kSingle ? install<Threading::kSingle, OwnPml>()
                                    : install<Threading::kMultiple, OwnPml>();
}

bool is_module_in_use() { return error_callback != nullptr; }

void reset_module() {
    error_callback = nullptr;
    module = {};
    module.btl_component = &mca_btl_rdma_component;
    module.btl_eager_limit = kFastEagerPayload + kHeaderRoom;
    module.btl_rndv_eager_limit = kSegmentBytes;
    module.btl_max_send_size = 64 * kKiB + kHeaderRoom;
    module.btl_rdma_pipeline_send_length = 0;
    module.btl_rdma_pipeline_frag_size = 4096 * kKiB;
    module.btl_min_rdma_pipeline_size = 0;
    module.btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT + 10;
    module.btl_latency = 2;
    module.btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE | kFlagsForWindows;
    module.btl_atomic_flags = kAtomicsForWindows;
    module.btl_registration_handle_size = kPublishedKeyBytes;
    // The transport cuts transfers itself; ob1 cannot fall back to copying a get that it has cut.
    module.btl_get_limit = module.btl_put_limit = SIZE_MAX;
    module.btl_add_procs = add_peers;
    module.btl_del_procs = remove_peers;
    module.btl_finalize = finalize;
    module.btl_register_error = register_error_callback;
    module.btl_dump = mca_btl_base_dump;
    install<Threading::kSingle>();
}

void fit_module(const Fabric& fabric, const Memory& memory, Threading threading) {
    const Port& best =
        *std::ranges::find_if(fabric.ports, [](const Port& port) { return !port.device->is_retired; });
    if (module.btl_bandwidth == 0) module.btl_bandwidth = best.megabits_per_second;
    if (has_default_value("eager_limit")) {
        module.btl_eager_limit = eager_payload_for(best) + kHeaderRoom;
        if (!has_default_value("max_send_size")) {
            module.btl_eager_limit = std::min(module.btl_eager_limit, module.btl_max_send_size);
        }
    }
    module.btl_max_send_size = std::max(module.btl_max_send_size, module.btl_eager_limit);
    if (has_default_value("rdma_pipeline_frag_size")) {
        module.btl_rdma_pipeline_frag_size =
            std::min(module.btl_rdma_pipeline_frag_size, memory.budget() / 16);
    }
    // The user's flags choose how messages travel. osc/rdma would make no window without all of its own.
    allow_rendezvous_by_read((module.btl_flags & MCA_BTL_FLAGS_GET) != 0);
    if ((module.btl_flags & MCA_BTL_FLAGS_PUT) == 0) module.btl_min_rdma_pipeline_size = SIZE_MAX;
    module.btl_flags |= kFlagsForWindows | kRemoteCompletionFlag;
    module.btl_atomic_flags |= kAtomicsForWindows;
    const GpuMode gpu_mode = memory.gpu() != nullptr ? memory.gpu()->mode() : GpuMode::kOff;
    if (gpu_mode != GpuMode::kOff) module.btl_flags |= kGpuWindowFlag;
    if (gpu_mode == GpuMode::kAuto) module.btl_flags |= kGpuMessageFlag;
    mca_btl_base_param_verify(&module);
    threading == Threading::kSingle ? install<Threading::kSingle>() : install<Threading::kMultiple>();
}

}  // namespace btl_rdma
