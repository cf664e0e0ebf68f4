#include "btl_rdma/mca/plugin.hpp"

#include <mutex>
#include <new>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/mca/accelerator.hpp"
#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/memory_hooks.hpp"
#include "btl_rdma/mca/module.hpp"
#include "btl_rdma/mca/openib_notice.hpp"
#include "btl_rdma/mca/parameters.hpp"
#include "btl_rdma/mca/report.hpp"
#include "btl_rdma/mca/runtime.hpp"
#include "btl_rdma/mca/variables.hpp"
#include "btl_rdma/memory/bounce.hpp"

namespace btl_rdma {

constinit EngineStorage engine_storage;

namespace {

// What the engine stands on.
struct Ground {
    OpenMpiRuntime runtime;
    Fabric fabric;
    std::optional<MemoryHooks> hooks;
    std::optional<Memory> memory;
    std::unique_ptr<PinnedBlock> bounce;
    bool has_engine = false;

    Ground() = default;
    Ground(const Ground&) = delete;
    Ground& operator=(const Ground&) = delete;
    ~Ground() {
        if (has_engine) engine().~Engine();
        if (hooks) hooks->report_to(nullptr);
    }
};

Ground* ground = nullptr;
Figures last_figures;
// MPI_T may read the figures from any thread, also while the plugin starts or stops.
std::mutex figures_mutex;

std::string describe(const Port& port) {
    std::string text = port.name() + ": " + to_string(port.kind) + ", connector " +
                       engine().connectors_of(port) + ", " + std::to_string(port.megabits_per_second) +
                       " Mbit/s, MTU " + std::to_string(bytes_of_mtu(port.mtu));
    if (port.kind == PortKind::kInfiniBand) text += ", LID " + std::to_string(port.lid);
    if (port.addresses.empty()) return text;
    text += ", address " + port.addresses.front().to_string() + " on " + port.bindings.front().interface;
    if (port.kind == PortKind::kRoce)
        text += ", GID index " + std::to_string(port.bindings.front().gid_index);
    return text;
}

bool start_on(Ground& base, bool has_threads) {
    Settings settings = read_parameters();
    settings.discovery.objection = [&](const Port& port) {
        return connector_objection(settings.transport.connect, port, base.runtime);
    };
    base.fabric = discover(settings.discovery);
    for (const SkippedPort& port : base.fabric.skipped)
        base.runtime.explain("skipped " + port.name + ": " + port.reason);
    for (const std::string& warning : base.fabric.warnings) base.runtime.warn_once_per_host(warning);
    if (base.fabric.ports.empty()) return false;

    settings.memory.cache = base.hooks.emplace().available();
    settings.memory.threaded = has_threads;
    settings.memory.accelerator = find_accelerator();
    base.hooks->report_to(&base.memory.emplace(base.fabric, settings.memory));
    settings.transport.self = own_name();
    settings.transport.host = own_host();
    settings.transport.expected_peers = job_size() + 1;
    settings.transport.threading = has_threads ? Threading::kMultiple : Threading::kSingle;
    new (&engine_storage.engine) Engine(base.fabric, *base.memory, settings.transport, base.runtime);
    base.has_engine = true;
    base.bounce = allocate_bounce_buffer(*base.memory);
    publish_modex(engine().modex());
    fit_module(base.fabric, base.memory->budget(), engine().threading());
    for (const Port& port : base.fabric.ports) base.runtime.explain("using " + describe(port));
    return true;
}

}  // namespace

Memory& memory() { return *ground->memory; }
PinnedBlock& bounce_buffer() { return *ground->bounce; }
bool is_running() { return ground != nullptr; }

bool start_plugin(bool has_threads) noexcept {
    auto base = std::make_unique<Ground>();
    try {
        if (!start_on(*base, has_threads)) {
            on_unused(why_no_port(base->fabric));
            return false;
        }
    } catch (const std::exception& error) {
        base->runtime.warn_once_per_host(std::string(error.what()) + ". The plugin is not used.");
        on_unused(error.what());
        return false;
    }
    {
        const std::lock_guard lock(figures_mutex);
        ground = base.release();
    }
    give_openib_notice();
    register_rail_variables(ground->fabric);
    begin_report(ground->fabric);
    return true;
}

void stop_plugin() noexcept {
    if (!is_running()) return;
    engine().finish();
    end_report();
    const std::unique_ptr<Ground> stopped(ground);
    const Figures figures = current_figures();
    const std::lock_guard lock(figures_mutex);
    last_figures = figures;
    ground = nullptr;
}

Figures current_figures() {
    const std::lock_guard lock(figures_mutex);
    return is_running() ? Figures{engine().counters(), memory().counters()} : last_figures;
}

}  // namespace btl_rdma
