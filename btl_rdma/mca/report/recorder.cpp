#include "btl_rdma/mca/report/recorder.hpp"

#include <algorithm>
#include <cstdlib>

#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

// Of Slurm, PBS and Torque, LSF, Flux, and Grid Engine.
std::string scheduler_job() {
    for (const char* name :
         {"SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID"}) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
    }
    return "";
}

std::vector<report::SizeClass> sizes_in(const Counters& counters) {
    std::vector<report::SizeClass> sizes;
    for (std::size_t i = 0; i + 1 < counters.puts.size(); ++i) {
        const report::SizeClass size{std::uint64_t{2} << i, counters.messages_sent[i],
                                     counters.puts[i] + counters.gets[i]};
        if (size.messages != 0 || size.transfers != 0) sizes.push_back(size);
    }
    return sizes;
}

}  // namespace

Recorder::Recorder() {
    fixed_.version = BTL_RDMA_VERSION;
    fixed_.job = own_name().job;
    fixed_.scheduler_job = scheduler_job();
    fixed_.rank = own_name().rank;
    fixed_.job_size = job_size();
    fixed_.host = own_host();
    fixed_.started = report::wall_time();
}

void Recorder::set_fabric(const Fabric& fabric, bool is_running) {
    const std::lock_guard lock(mutex_);
    for (const Port& port : is_running ? std::span(fabric.ports) : std::span<const Port>()) {
        report::Rail& rail = fixed_.rails.emplace_back();
        rail.port = port.name();
        rail.fabric = to_string(port.kind);
        rail.connectors = transport().connectors_of(port);
        rail.megabits_per_second = port.is_up ? port.megabits_per_second : 0;
        rail.was_down_at_start = !port.is_up;
    }
    for (const SkippedPort& port : fabric.skipped) {
        if (std::ranges::find(fixed_.rails, port.name, &report::Rail::port) == fixed_.rails.end())
            fixed_.unused_ports.push_back({port.name, port.reason});
    }
}

void Recorder::set_pml(const std::string& name) {
    const std::lock_guard lock(mutex_);
    fixed_.pml = name;
}

report::Record Recorder::take(report::Outcome outcome, const std::string& reason) const {
    std::unique_lock lock(mutex_);
    report::Record record = fixed_;
    lock.unlock();
    record.outcome = outcome;
    record.reason = reason;
    record.ended = report::wall_time();
    const PluginCounters snapshot = record.rails.empty() ? PluginCounters{} : current_counters();
    for (const Variable& variable : variables()) record.counters[variable.name] = variable.read(snapshot);
    if (record.rails.empty()) return record;
    for (std::size_t i = 0; i < record.rails.size(); ++i) {
        const PortCounters& port = snapshot.transport.by_port.at(i);
        report::Rail& rail = record.rails[i];
        rail.messages_sent = port.messages_sent;
        rail.bytes_sent = port.bytes_sent;
        rail.messages_received = port.messages_received;
        rail.bytes_received = port.bytes_received;
        rail.rdma_bytes = port.rdma_bytes;
    }
    record.sizes = sizes_in(snapshot.transport);
    record.unreachable_ranks = snapshot.unreachable_peers;
    record.unreachable_hosts = unreachable_hosts();
    transport().copy_details_to(record);
    return record;
}

}  // namespace btl_rdma
