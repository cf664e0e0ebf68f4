#include "btl_rdma/mca/runtime.hpp"

#include <cstdlib>

#include "btl_rdma/mca/compat/pmix_store.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/report.hpp"

namespace btl_rdma {
namespace {

// Open MPI's usual key holds the component's version, which would hide a peer of another version.
constexpr const char* kModexKey = "btl.rdma.card";
// With sessions a process can start again, and PMIx goes on answering with its first modex entry. The ranks
// of a job start together, so among them the key is numbered.
unsigned entries_published = 0;

std::string key_within_job() {
    return entries_published <= 1 ? kModexKey : kModexKey + ("." + std::to_string(entries_published));
}

void publish_under(const std::string& key, const std::vector<std::uint8_t>& modex) {
    if (!put_value(key.c_str(), modex)) throw Error("PMIx refused to publish the addresses");
}

constexpr int kTraceLevel = 30;

}  // namespace

PeerName own_name() { return {OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid}; }

std::string own_host() {
    return opal_process_info.nodename != nullptr ? opal_process_info.nodename : system_host_name();
}

std::uint32_t job_size() {
#if BTL_RDMA_OMPI_SERIES == 4
    opal_process_name_t job{OPAL_PROC_MY_NAME.jobid, OPAL_VPID_WILDCARD};
    std::uint32_t size = 1;
    std::uint32_t* place = &size;
    int status = OPAL_SUCCESS;
    OPAL_MODEX_RECV_VALUE(status, OPAL_PMIX_JOB_SIZE, &job, &place, OPAL_UINT32);
    return status == OPAL_SUCCESS ? size : 1;
#else
    return opal_process_info.num_procs;
#endif
}

std::uint32_t processes_on_host() { return opal_process_info.num_local_peers + 1; }

std::uint32_t rank_on_host() { return opal_process_info.my_local_rank; }

std::string session_directory() {
    return opal_process_info.job_session_dir != nullptr ? opal_process_info.job_session_dir : "";
}

void publish_modex(const std::vector<std::uint8_t>& modex) {
    publish_under(kModexKey, modex);
    if (++entries_published > 1) publish_under(key_within_job(), modex);
}

OpenMpiRuntime::OpenMpiRuntime() : verbosity_(opal_btl_base_framework.framework_verbose) {}

void OpenMpiRuntime::explain(const std::string& line) {
    if (verbosity_ >= kExplainLevel) say(line);
}

void OpenMpiRuntime::trace(const std::string& line) {
    if (verbosity_ >= kTraceLevel) say(line);
}

bool OpenMpiRuntime::is_first_on_host(const std::string& subject) { return HostClaims().claim(subject); }

void OpenMpiRuntime::warn_once_per_host(const std::string& line) {
    if (is_first_on_host(line)) say(line);
}

void OpenMpiRuntime::report_failure(const std::string& message) {
    say(message);
    report_error(message);
}

void OpenMpiRuntime::note_fault(const report::Fault& fault) { report_fault(fault); }

std::optional<std::vector<std::uint8_t>> OpenMpiRuntime::fetch_modex(PeerName peer) {
    opal_process_name_t name{peer.job, peer.rank};
    std::uint8_t* bytes = nullptr;
    std::size_t size = 0;
    int status = OPAL_SUCCESS;
    std::string key = peer.job == own_name().job ? key_within_job() : kModexKey;
    // Open MPI 5.0.7's launcher can lose the first answer about a process of another job.
    for (int tries = peer.job == own_name().job ? 1 : 3; tries > 0 && bytes == nullptr; --tries) {
        OPAL_MODEX_RECV_STRING(status, key.data(), &name, &bytes, &size);
    }
    const Owner<std::uint8_t, free> owned(bytes);
    if (status != OPAL_SUCCESS || bytes == nullptr) return std::nullopt;
    return std::vector(bytes, bytes + size);
}

// Until a process addresses a peer itself, Open MPI polls the plugin only now and then.
void OpenMpiRuntime::expect_traffic() { opal_progress_register(mca_btl_rdma_component.btl_progress); }

}  // namespace btl_rdma
