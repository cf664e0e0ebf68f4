#include "btl_rdma/mca/fallback.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/report.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

std::atomic<bool> has_warned{false};

bool is_required() { return parameter_values().truth("required"); }

[[noreturn]] void refuse_to_run(const std::string& reason) {
    const std::string line = "ending the job, since btl_rdma_required is set and " + reason;
    if (OpenMpiRuntime::is_first_on_host("required")) {
        say(line);
    } else {
        sleep(1);  // or the rank that gives the reason could be killed before it has
    }
#if BTL_RDMA_OMPI_SERIES == 4
    if (opal_pmix.abort != nullptr) opal_pmix.abort(EXIT_FAILURE, "RDMA is required", nullptr);
#else
    PMIx_Abort(EXIT_FAILURE, "RDMA is required", nullptr, 0);
#endif
    _exit(EXIT_FAILURE);
}

std::string list_ports(const ModexEntry& modex) {
    std::string text;
    for (std::size_t i = 0; i < modex.ports.size(); ++i) {
        const PortDescription& port = modex.ports[i];
        text += (i == 0 ? "" : ", ") + port.name() + " (" + to_string(port.kind);
        if (!port.addresses.empty()) text += " " + port.addresses.front().to_string();
        text += ", connector " + connector_names(modex.listen_ports.at(i)) + ")";
    }
    return text;
}

std::string why_unreachable(const opal_proc_t& process) {
    const PeerName peer{process.proc_name.jobid, process.proc_name.vpid};
    const std::string rank = "rank " + std::to_string(peer.rank);
    const std::optional<std::vector<std::uint8_t>> bytes = OpenMpiRuntime().fetch_modex(peer);
    if (!bytes) {
        char* host = opal_get_proc_hostname(&process);
        const std::string place = host == nullptr ? "" : std::string(" on host ") + host;
        if constexpr (BTL_RDMA_OMPI_SERIES != 4) std::free(host);
        return rank + place +
               " cannot be reached by RDMA: it has no usable port, or does not run the plugin. Run "
               "btl-rdma-info there";
    }
    const ModexEntry theirs = decode_modex(*bytes, own_host());
    return rank + " on host " + theirs.host + " cannot be reached by RDMA: none of its ports, " +
           list_ports(theirs) + ", has a route and a connector in common with this host's, " +
           list_ports(decode_modex(transport().modex(), own_host())) +
           ". Compare btl-rdma-info on both hosts";
}

}  // namespace

void reset_fallback_warning() { has_warned = false; }

std::string why_no_port(const Fabric& fabric) {
    std::string text;
    for (const SkippedPort& port : fabric.skipped)
        text += (text.empty() ? "" : "; ") + port.name + ": " + port.reason;
    return text;
}

void on_unused(const std::string& reason) {
    report_unused(reason);
    if (is_required())
        refuse_to_run("host " + own_host() + " has no usable port (" + reason + "). Run btl-rdma-info there");
}

void on_unreachable(const opal_proc_t& process) {
    if (is_required()) {
        const std::string reason = why_unreachable(process);
        report_error(reason, current_counters());
        refuse_to_run(reason);
    }
    if (has_warned.exchange(true) || !OpenMpiRuntime::is_first_on_host("fallback")) return;
    say("falling back to another transport, such as TCP, if there is one: " + why_unreachable(process) +
        ". With btl_rdma_required=1 this would end the job");
}

}  // namespace btl_rdma
