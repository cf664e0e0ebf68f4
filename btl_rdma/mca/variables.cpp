#include "btl_rdma/mca/variables.hpp"

#include <array>

#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {
namespace {

struct Variable {
    const char* name;
    const char* help;
    std::uint64_t (*read)();
    int kind = MCA_BASE_PVAR_CLASS_COUNTER;
};

template <std::uint64_t Counters::*Member>
std::uint64_t of_transport() {
    return transport_counters().*Member;
}

template <std::uint64_t MemoryCounters::*Member>
std::uint64_t of_memory() {
    return memory_counters().*Member;
}

constexpr std::array<Variable, 17> kVariables{{
    {"messages_sent", "Messages sent, Open MPI's control messages included",
     of_transport<&Counters::messages_sent>},
    {"bytes_sent", "Bytes of those messages, with Open MPI's headers", of_transport<&Counters::bytes_sent>},
    {"messages_received", "Messages received", of_transport<&Counters::messages_received>},
    {"bytes_received", "Bytes of those messages", of_transport<&Counters::bytes_received>},
    {"ring_packets_sent", "Packets written into a peer's ring", of_transport<&Counters::ring_packets_sent>},
    {"messages_packed", "Messages that left packed together with others",
     of_transport<&Counters::messages_packed>},
    {"bytes_put", "Bytes written by RDMA", of_transport<&Counters::bytes_put>},
    {"bytes_got", "Bytes read by RDMA", of_transport<&Counters::bytes_got>},
    {"atomic_operations", "Atomic operations begun by this process", of_transport<&Counters::atomics>},
    {"credit_stalls", "Times that sends began to wait for credits or send-queue slots",
     of_transport<&Counters::credit_stalls>},
    {"connections", "Queue pairs connected", of_transport<&Counters::connections>},
    {"connections_closed", "Connections closed by agreement", of_transport<&Counters::connections_closed>},
    {"recoveries", "Broken connections that were made again", of_transport<&Counters::recoveries>},
    {"cache_hits", "Buffers that were found registered", of_memory<&MemoryCounters::cache_hits>},
    {"cache_misses", "Buffers that had to be registered", of_memory<&MemoryCounters::cache_misses>},
    {"pinned_bytes", "Memory that is pinned now", of_memory<&MemoryCounters::pinned_bytes>,
     MCA_BASE_PVAR_CLASS_SIZE},
    {"peak_pinned_bytes", "The most memory that has been pinned at once",
     of_memory<&MemoryCounters::peak_pinned_bytes>, MCA_BASE_PVAR_CLASS_SIZE},
}};

int read_variable(const mca_base_pvar_t* variable, void* value, void* /*object*/) noexcept {
    *static_cast<unsigned long long*>(value) = static_cast<const Variable*>(variable->ctx)->read();
    return OPAL_SUCCESS;
}

}  // namespace

void register_variables() {
    for (const Variable& variable : kVariables) {
        mca_base_component_pvar_register(
            &mca_btl_rdma_component.btl_version, variable.name, variable.help, OPAL_INFO_LVL_4, variable.kind,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, nullptr, MCA_BASE_VAR_BIND_NO_OBJECT,
            static_cast<mca_base_pvar_flag_t>(MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS),
            read_variable, nullptr, nullptr, const_cast<Variable*>(&variable));
    }
}

}  // namespace btl_rdma
