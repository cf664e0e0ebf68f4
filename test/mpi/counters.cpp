// The plugin's counters and parameters, read through MPI_T.
#include <array>
#include <cinttypes>
#include <string_view>

#include "test/mpi/harness.hpp"
#include "tools/accept/workload/tool_interface.hpp"

namespace btl_rdma::test {
namespace {

MPI_T_pvar_session session;

std::size_t read_size_parameter(int index, MPI_Datatype type) {
    MPI_T_cvar_handle handle;
    int count = 0;
    require(MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) == MPI_SUCCESS,
            "MPI_T_cvar_handle_alloc");
    unsigned narrow = 0;
    std::size_t wide = 0;
    if (type == MPI_INT || type == MPI_UNSIGNED) MPI_T_cvar_read(handle, &narrow);
    if (type == MPI_UNSIGNED_LONG || type == MPI_UNSIGNED_LONG_LONG) MPI_T_cvar_read(handle, &wide);
    MPI_T_cvar_handle_free(&handle);
    return narrow + wide;
}

// Open MPI gives a counter's value since its handle was made, so each handle is made once and kept.
struct Handle {
    const char* name;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
};
std::array<Handle, 20> handles{
    {{"messages_sent"}, {"rail0_bytes_sent"},   {"rail0_rdma_bytes"},  {"messages_received"},
     {"bytes_sent"},    {"bytes_received"},     {"ring_packets_sent"}, {"bytes_put"},
     {"bytes_got"},     {"cache_hits"},         {"cache_misses"},      {"credit_stalls"},
     {"connections"},   {"connections_closed"}, {"recoveries"},        {"atomic_operations"},
     {"pinned_bytes"},  {"peak_pinned_bytes"},  {"gpu_direct_bytes"},  {"gpu_staged_bytes"}}};

}  // namespace

void start_tool_interface() {
    int provided = 0;
    MPI_T_init_thread(job.threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &provided);
    MPI_T_pvar_session_create(&session);
    for (auto& [name, handle] : handles)
        handle = workload::open_counter(session, workload::find_counter(name));
}

void stop_tool_interface() {
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

std::uint64_t read_counter(const char* name) {
    if (job.control) return 0;
    for (const Handle& known : handles) {
        if (std::string_view(known.name) != name || known.handle == MPI_T_PVAR_HANDLE_NULL) continue;
        unsigned long long value = 0;
        if (MPI_T_pvar_read(session, known.handle, &value) == MPI_SUCCESS) return value;
    }
    check(false, "cannot read the MPI_T variable btl_rdma_%s", name);
    return 0;
}

Counter::Counter(const char* name) : name_(name), start_(read_counter(name)) {}

std::uint64_t Counter::growth() const { return read_counter(name_) - start_; }

std::uint64_t Counter::growth_of_all_ranks() const {
    std::uint64_t total = growth();
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

void Counter::expect_at_least(std::uint64_t least) const {
    const std::uint64_t grown = growth();
    check(job.control || grown >= least, "btl_rdma_%s grew by %" PRIu64 ", less than %" PRIu64, name_, grown,
          least);
}

void Counter::expect_exactly(std::uint64_t expected) const {
    const std::uint64_t grown = growth();
    check(job.control || grown == expected, "btl_rdma_%s grew by %" PRIu64 ", not %" PRIu64, name_, grown,
          expected);
}

// When it writes, ob1 may send the head and the tail of a message by copy.
void RdmaMeter::expect(std::uint64_t bytes_sent, std::uint64_t bytes_received) const {
    if (job.by_write && job.own_pml) {
        sent_.expect_at_least(bytes_sent);
        put_.expect_exactly(0);
        got_.expect_exactly(0);
    } else if (job.by_write) {
        put_.expect_at_least(bytes_sent / 2);
        got_.expect_exactly(0);
    } else {
        got_.expect_at_least(bytes_received);
        put_.expect_exactly(0);
    }
}

std::vector<std::size_t> size_parameters() {
    std::vector<std::size_t> values;
    int count = 0;
    MPI_T_cvar_get_num(&count);
    for (int index = 0; index < count; ++index) {
        std::array<char, 256> text{};
        int length = text.size(), no_description = 0, verbosity = 0, binding = 0, scope = 0;
        MPI_Datatype type;
        MPI_T_enum names;
        if (MPI_T_cvar_get_info(index, text.data(), &length, &verbosity, &type, &names, nullptr,
                                &no_description, &binding, &scope) != MPI_SUCCESS) {
            continue;
        }
        const std::string_view name = text.data();
        if (name.starts_with(job.control ? "btl_tcp_" : "btl_rdma_") &&
            (name.ends_with("_limit") || name.ends_with("_size") || name.ends_with("_length"))) {
            values.push_back(read_size_parameter(index, type));
        }
    }
    return values;
}

}  // namespace btl_rdma::test
