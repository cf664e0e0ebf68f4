#include "tools/accept/workload/counters.hpp"

#include <array>

#include "tools/accept/workload/tool_interface.hpp"

namespace btl_rdma::workload {
namespace {

// The description of a rail's counter ends in the name of its port.
std::string port_of(int index) {
    std::array<char, 256> text{};
    int length = text.size(), no_name = 0, ignored = 0;
    MPI_Datatype type;
    MPI_T_enum names;
    MPI_T_pvar_get_info(index, nullptr, &no_name, &ignored, &ignored, &type, &names, text.data(), &length,
                        &ignored, &ignored, &ignored, &ignored);
    const std::string description = text.data();
    return description.substr(description.rfind(' ') + 1);
}

}  // namespace

Counters::Counters() {
    int provided = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session_);
    bytes_ = open("", {"bytes_sent", "bytes_received", "bytes_put", "bytes_got"});
    recoveries_ = open("", {"recoveries"});
    for (int rail = 0;; ++rail) {
        const std::string prefix = "rail" + std::to_string(rail) + "_";
        const int index = find_counter(prefix + "rdma_bytes");
        if (index < 0) break;
        ports_[port_of(index)] = open(prefix, {"bytes_sent", "bytes_received", "rdma_bytes"});
    }
}

Counters::~Counters() {
    MPI_T_pvar_session_free(&session_);
    MPI_T_finalize();
}

BytesByPort Counters::bytes_by_port() const {
    BytesByPort bytes;
    for (const auto& [port, handles] : ports_) bytes[port] = sum(handles);
    return bytes;
}

Counters::Handles Counters::open(const std::string& prefix, std::initializer_list<const char*> names) const {
    Handles handles;
    for (const char* name : names) handles.push_back(open_counter(session_, find_counter(prefix + name)));
    std::erase(handles, MPI_T_PVAR_HANDLE_NULL);
    return handles;
}

std::uint64_t Counters::sum(const Handles& handles) const {
    std::uint64_t total = 0;
    for (MPI_T_pvar_handle handle : handles) {
        unsigned long long value = 0;
        if (MPI_T_pvar_read(session_, handle, &value) == MPI_SUCCESS) total += value;
    }
    return total;
}

}  // namespace btl_rdma::workload
