#include "btl_rdma/mca/report/variables.hpp"

#include <array>

namespace btl_rdma {
namespace {

template <std::uint64_t Counters::*Member>
std::uint64_t of_transport(const PluginCounters& snapshot) {
    return snapshot.transport.*Member;
}

template <SizeHistogram Counters::*Member>
std::uint64_t of_all_sizes(const PluginCounters& snapshot) {
    return sum_of(snapshot.transport.*Member);
}

template <std::uint64_t PortCounters::*Member>
std::uint64_t of_all_rails(const PluginCounters& snapshot) {
    return snapshot.transport.total(Member);
}

template <std::uint64_t MemoryCounters::*Member>
std::uint64_t of_memory(const PluginCounters& snapshot) {
    return snapshot.memory.*Member;
}

constexpr auto kVariables = std::to_array<Variable>({
    {"messages_sent", "Messages sent, Open MPI's control messages included",
     of_all_rails<&PortCounters::messages_sent>},
    {"bytes_sent", "Bytes of those messages, with Open MPI's headers",
     of_all_rails<&PortCounters::bytes_sent>},
    {"messages_received", "Messages received", of_all_rails<&PortCounters::messages_received>},
    {"bytes_received", "Bytes of those messages", of_all_rails<&PortCounters::bytes_received>},
    {"ring_packets_sent", "Fragments written into a peer's ring", of_transport<&Counters::ring_frags_sent>},
    {"messages_packed", "Messages that left packed together with others",
     of_transport<&Counters::messages_packed>},
    {"puts", "Transfers by RDMA write", of_all_sizes<&Counters::puts>},
    {"bytes_put", "Bytes written by RDMA", of_transport<&Counters::bytes_put>},
    {"gets", "Transfers by RDMA read", of_all_sizes<&Counters::gets>},
    {"bytes_got", "Bytes read by RDMA", of_transport<&Counters::bytes_got>},
    {"atomic_operations", "Atomic operations begun by this process", of_transport<&Counters::atomics>},
    {"credit_stalls", "Times that sends began to wait for credits or send-queue slots",
     of_transport<&Counters::credit_stalls>},
    {"peers", "Processes that this one has been connected to", of_transport<&Counters::peers>},
    {"connections", "Queue pairs connected", of_transport<&Counters::connections>},
    {"connections_closed", "Connections closed by agreement", of_transport<&Counters::connections_closed>},
    {"recoveries", "Broken connections that were made again", of_transport<&Counters::recoveries>},
    {"cache_hits", "Buffers that were found registered", of_memory<&MemoryCounters::cache_hits>},
    {"cache_misses", "Buffers that had to be registered", of_memory<&MemoryCounters::cache_misses>},
    {"pinned_bytes", "Memory that is pinned now", of_memory<&MemoryCounters::pinned_bytes>,
     MCA_BASE_PVAR_CLASS_SIZE},
    {"peak_pinned_bytes", "The most memory that has been pinned at once",
     of_memory<&MemoryCounters::peak_pinned_bytes>, MCA_BASE_PVAR_CLASS_SIZE},
    {"gpu_direct_bytes",
     "Bytes of this process's RDMA that an adapter moved straight to or from GPU memory, at either end",
     of_transport<&Counters::gpu_direct_bytes>},
    {"gpu_staged_bytes", "Bytes that the plugin copied between GPU memory and host memory",
     of_memory<&MemoryCounters::gpu_staged_bytes>},
    {"faults", "Outages of this process's ports, and of the links from them to other hosts",
     of_transport<&Counters::faults>},
    {"unreachable_peers", "Processes on other hosts that RDMA could not reach",
     [](const PluginCounters& snapshot) { return snapshot.unreachable_peers; }},
});

constexpr auto kRailVariables = std::to_array<RailVariable>({
    {"messages_sent", "Messages sent", &PortCounters::messages_sent},
    {"bytes_sent", "Bytes of the messages sent", &PortCounters::bytes_sent},
    {"messages_received", "Messages received", &PortCounters::messages_received},
    {"bytes_received", "Bytes of the messages received", &PortCounters::bytes_received},
    {"rdma_bytes", "Bytes that this process wrote or read by RDMA", &PortCounters::rdma_bytes},
});

int read_variable(const mca_base_pvar_t* variable, void* value, void* /*object*/) noexcept {
    const auto index = reinterpret_cast<std::uintptr_t>(variable->ctx);
    *static_cast<unsigned long long*>(value) = kVariables.at(index).read(current_counters());
    return OPAL_SUCCESS;
}

int read_rail_variable(const mca_base_pvar_t* variable, void* value, void* /*object*/) noexcept {
    const auto index = reinterpret_cast<std::uintptr_t>(variable->ctx);
    *static_cast<unsigned long long*>(value) = current_counters().transport.by_port.at(index % kMaxPorts).*
                                               kRailVariables.at(index / kMaxPorts).member;
    return OPAL_SUCCESS;
}

void register_one(const char* name, const char* help, int kind, mca_base_get_value_fn_t read,
                  std::uintptr_t index) {
    mca_base_component_pvar_register(
        &mca_btl_rdma_component.btl_version, name, help, OPAL_INFO_LVL_4, kind,
        MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, nullptr, MCA_BASE_VAR_BIND_NO_OBJECT,
        static_cast<mca_base_pvar_flag_t>(MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS), read,
        nullptr, nullptr, reinterpret_cast<void*>(index));
}

}  // namespace

std::span<const Variable> variables() { return kVariables; }
std::span<const RailVariable> rail_variables() { return kRailVariables; }

void register_variables() {
    for (std::size_t i = 0; i < kVariables.size(); ++i)
        register_one(kVariables[i].name, kVariables[i].help, kVariables[i].kind, read_variable, i);
}

void register_rail_variables(const Fabric& fabric) {
    for (const Port& port : fabric.ports) {
        for (std::size_t i = 0; i < kRailVariables.size(); ++i) {
            const std::string name = "rail" + std::to_string(port.index) + "_" + kRailVariables[i].name;
            const std::string help = std::string(kRailVariables[i].help) + " over " + port.name();
            register_one(name.c_str(), help.c_str(), MCA_BASE_PVAR_CLASS_COUNTER, read_rail_variable,
                         i * kMaxPorts + port.index);
        }
    }
}

}  // namespace btl_rdma
