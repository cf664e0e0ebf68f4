// What exists between btl_init and btl_finalize.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <memory>

#include "btl_rdma/mca/compat/open_mpi.hpp"
#include "btl_rdma/transport/transport.hpp"

extern "C" {
[[gnu::visibility("default")]] extern mca_btl_base_component_t mca_btl_rdma_component;
}

namespace btl_rdma {

// The transport lies at a fixed address, which saves the data path a load, and `exit` never destroys it.
union TransportStorage {
    constexpr TransportStorage() noexcept : absent() {}
    ~TransportStorage() {}  // NOLINT(modernize-use-equals-default): that would be deleted
    char absent;
    Transport transport;
};

#pragma GCC visibility push(hidden)
extern TransportStorage transport_storage;
extern mca_btl_base_module_t module;
#pragma GCC visibility pop

inline Transport& transport() { return transport_storage.transport; }
Memory& memory();
RegistrationPipeline& pipeline();
[[nodiscard]] bool is_running();

// False, after saying why where that is due, if the plugin steps aside.
bool start_plugin(bool has_threads) noexcept;
void stop_plugin() noexcept;

struct PluginCounters {
    Counters transport;
    MemoryCounters memory;
    std::uint64_t unreachable_peers = 0;
};
// Any thread may call this. The counters keep their last values after the plugin has stopped.
PluginCounters current_counters();

inline Peer& peer_of(mca_btl_base_endpoint_t* endpoint) {
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(endpoint);
#endif
    return *reinterpret_cast<Peer*>(endpoint);
}
inline mca_btl_base_endpoint_t* endpoint_of(Peer& peer) {
    return reinterpret_cast<mca_btl_base_endpoint_t*>(&peer);
}
// For a new peer, which Open MPI passes to its other threads by a barrier that no sanitizer sees.
inline mca_btl_base_endpoint_t* published_endpoint_of(Peer& peer) {
#ifdef __SANITIZE_THREAD__
    __tsan_release(&peer);
#endif
    return endpoint_of(peer);
}

}  // namespace btl_rdma
