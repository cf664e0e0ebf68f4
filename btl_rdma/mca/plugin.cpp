#include "btl_rdma/mca/plugin.hpp"

#include <algorithm>
#include <mutex>
#include <new>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/mca/accelerator.hpp"
#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/compat/mpi_events.hpp"
#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/memory_hooks.hpp"
#include "btl_rdma/mca/params/openib_notice.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/report/report.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {

constinit TransportStorage transport_storage;

namespace {

// mpirun needs a second or two to end a job, and more on a loaded host.
constexpr std::chrono::seconds kWaitForLauncher{10};

// What the transport stands on.
struct PluginState {
    OpenMpiRuntime runtime;
    Fabric fabric;
    std::optional<MemoryHooks> hooks;
    std::unique_ptr<Accelerator> accelerator = make_accelerator();
    std::unique_ptr<Memory> memory;
    std::unique_ptr<RegistrationPipeline> pipeline;
    bool has_transport = false;

    PluginState() = default;
    PluginState(const PluginState&) = delete;
    PluginState& operator=(const PluginState&) = delete;
    ~PluginState() {
        if (has_transport) transport().~Transport();
        if (hooks) hooks->report_to(nullptr);
    }
};

PluginState* state = nullptr;
PluginCounters last_counters;
// MPI_T may read the counters from any thread, also while the plugin starts or stops.
std::mutex counters_mutex;

std::string describe(const Port& port) {
    std::string text = port.name() + ": " + to_string(port.kind) + ", connector " +
                       transport().connectors_of(port) + ", " + std::to_string(port.megabits_per_second) +
                       " Mbit/s, MTU " + std::to_string(bytes_of_mtu(port.mtu));
    if (port.kind == PortKind::kInfiniBand) text += ", LID " + std::to_string(port.lid);
    if (port.addresses.empty()) return text;
    text += ", address " + port.addresses.front().to_string() + " on " + port.bindings.front().interface;
    if (port.kind == PortKind::kRoce)
        text += ", GID index " + std::to_string(port.bindings.front().gid_index);
    return text;
}

bool start_on(PluginState& base, bool has_threads) {
    Settings settings = read_parameters();
    settings.discovery.objection = [&](const Port& port) {
        return connector_objection(settings.transport.connect, port, base.runtime);
    };
    settings.discovery.keeps_down_ports = true;
    base.fabric = discover(settings.discovery);
    for (const SkippedPort& port : base.fabric.skipped)
        base.runtime.explain("skipped " + port.name + ": " + port.reason);
    for (const std::string& warning : base.fabric.warnings) base.runtime.warn_once_per_host(warning);
    if (base.fabric.ports.empty()) return false;

    settings.memory.cache = base.hooks.emplace().available();
    settings.memory.threaded = has_threads;
    settings.memory.gpu.accelerator = base.accelerator.get();
    settings.memory.gpu.processes_on_host = processes_on_host();
    settings.memory.gpu.notify = [](const std::string& subject, const std::string& text) {
        if (OpenMpiRuntime::is_first_on_host(subject)) say(text);
    };
    base.memory = std::make_unique<Memory>(base.fabric, settings.memory);
    base.hooks->report_to(base.memory.get());
    settings.transport.self = own_name();
    settings.transport.host = own_host();
    settings.transport.expected_peers = job_size() + 1;
    settings.transport.processes_on_host = processes_on_host();
    settings.transport.connect.shared_directory = session_directory();
    settings.transport.threading = has_threads ? Threading::kMultiple : Threading::kSingle;
    if (!tolerates_dead_ranks())
        settings.transport.wait_for_launcher =
            std::min<Clock::duration>(kWaitForLauncher, settings.transport.connect.timeout);
    new (&transport_storage.transport) Transport(base.fabric, *base.memory, settings.transport, base.runtime);
    base.has_transport = true;
    for (const SkippedPort& device : transport().skipped_devices())
        base.runtime.warn_once_per_host(device.name +
                                        " is not used, since it cannot be set up: " + device.reason);
    base.pipeline = std::make_unique<RegistrationPipeline>(*base.memory);
    publish_modex(transport().modex());
    fit_module(base.fabric, *base.memory, transport().threading());
    for (const Port& port : base.fabric.ports) {
        if (port.is_up && !port.device->is_retired) base.runtime.explain("using " + describe(port));
    }
    return true;
}

}  // namespace

Memory& memory() { return *state->memory; }
RegistrationPipeline& pipeline() { return *state->pipeline; }
bool is_running() { return state != nullptr; }

bool start_plugin(bool has_threads) noexcept {
    auto base = std::make_unique<PluginState>();
    try {
        if (!start_on(*base, has_threads)) {
            on_no_port(base->fabric);
            return false;
        }
    } catch (const std::exception& error) {
        base->runtime.warn_once_per_host(std::string(error.what()) + ". The plugin is not used.");
        on_unused(base->fabric, error.what());
        return false;
    }
    {
        const std::lock_guard lock(counters_mutex);
        state = base.release();
    }
    mention_down_ports(state->fabric);
    give_openib_notice();
    register_rail_variables(state->fabric);
    begin_report(state->fabric);
    return true;
}

void stop_plugin() noexcept {
    if (!is_running()) return;
    transport().finish();
    end_report();
    const std::unique_ptr<PluginState> stopped(state);
    const PluginCounters snapshot = current_counters();
    const std::lock_guard lock(counters_mutex);
    last_counters = snapshot;
    state = nullptr;
}

PluginCounters current_counters() {
    const std::lock_guard lock(counters_mutex);
    return is_running() ? PluginCounters{transport().counters(), memory().counters(), unreachable_peers()}
                        : last_counters;
}

}  // namespace btl_rdma
