// What exists while the PML runs, and the rules for entering its engine.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "btl_rdma/matching/engine.hpp"
#include "btl_rdma/mca/pml/btl_route.hpp"
#include "btl_rdma/mca/pml/direct_route.hpp"
#include "btl_rdma/mca/pml/host.hpp"

namespace btl_rdma::pml {

struct State {
    // The first two are null if the plugin's BTL is not running. Throws Error.
    State(SharedTransport* shared, mca_btl_base_module_t* module, bool has_threads,
          std::size_t unexpected_limit);

    SharedTransport* const transport;
    mca_btl_base_module_t* const own_btl;
    const std::uint64_t own_name;
    BiasedLock lock_without_transport{Threading::kSingle};
    BiasedLock& lock;
    const Threading threading;
    // Polls the transport alone.
    SharedTransport::Progress poll = [] { return 0; };
    std::uint32_t waits = 0;
    // Counts the calls of opal_progress. Threads may lose each other's counts.
    std::atomic<std::uint32_t> polls{0};
    // A datatype with this flag needs no further look. It is 0 where a buffer may be a GPU's.
    const std::uint16_t plain_flag;

    OpenMpiHost host;
    matching::Engine engine;
    BtlTraffic btls;
    EngineAssistant assistant;
};

// The state lies at a fixed address, which saves the data path a load, and `exit` never destroys it.
union StateStorage {
    constexpr StateStorage() noexcept : absent() {}
    ~StateStorage() {}  // NOLINT(modernize-use-equals-default): that would be deleted
    char absent;
    State state;
};

#pragma GCC visibility push(hidden)
extern StateStorage state_storage;
extern bool is_started;
#pragma GCC visibility pop

inline State& state() { return state_storage.state; }
inline matching::Engine& engine() { return state().engine; }
// Open MPI's BTLs may call back after the PML has stopped.
inline bool is_running() { return is_started; }

// Throws Error.
void start(bool has_threads, std::size_t unexpected_limit);
// Nothing is sent or reported from now on.
void stop_traffic();
void destroy_state();
int progress() noexcept;
bool has_btl_with(std::uint32_t flag);

void say(const std::string& line);
[[noreturn, gnu::cold]] void end_job(const std::string& reason);

// Keeps the service thread out of the engine. With one thread that costs two plain stores, and with several
// the engine's own lock does it.
template <Threading Mode>
struct Exclusive {
    [[gnu::always_inline]] Exclusive() {}  // NOLINT(modernize-use-equals-default): it would count as unused
};
template <>
struct Exclusive<Threading::kSingle> : AppGuard<Threading::kSingle> {
    [[gnu::always_inline]] Exclusive() : AppGuard(state().lock) {}
};

// Surrounds calls of the engine off the inlined paths: it is Exclusive, and flushes at its end.
class EngineCall {
  public:
    EngineCall() {
        if (state().threading == Threading::kSingle) exclusive_.emplace();
    }
    ~EngineCall() {
        if (engine().needs_flush()) engine().flush();
        if (engine().is_busy()) state().transport->keep_watch();
    }
    EngineCall(const EngineCall&) = delete;
    EngineCall& operator=(const EngineCall&) = delete;

  private:
    std::optional<Exclusive<Threading::kSingle>> exclusive_;
};

inline matching::Context& context_of(const ompi_communicator_t& comm) { return *comm.c_pml_comm; }

// Null if no BTL reaches the rank.
inline matching::Link* link_to(matching::Context& context, int rank) {
    const matching::Member* const member = context.find(rank);
    if (matching::Link* const ready = member != nullptr ? member->ready_link.load() : nullptr) return ready;
    const EngineCall call;
    return engine().link_to(context, rank);
}

// The first poll of a blocking call. Most often the transport has what it waits for, but the other
// components must get their turn even if it always has. True if the transport had something.
[[gnu::always_inline]] inline bool poll_first() {
    constexpr std::uint32_t kWaitsPerTurn = 64;
    const std::atomic_ref waits(state().waits);
    const std::uint32_t count = waits.load(std::memory_order_relaxed) + 1;
    waits.store(count, std::memory_order_relaxed);
    if (count % kWaitsPerTurn != 0) [[likely]] {
        return state().poll() != 0;
    }
    opal_progress();
    return false;
}

}  // namespace btl_rdma::pml
