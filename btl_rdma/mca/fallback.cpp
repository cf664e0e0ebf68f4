#include "btl_rdma/mca/fallback.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <set>

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/compat/mpi_events.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/report.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

struct Unreachable {
    std::mutex mutex;
    std::set<PeerName> peers;
    std::set<std::string> hosts;
};

// Never destroyed, since a program may still use MPI from an exit handler.
Unreachable& unreachable() {
    static auto* const all = new Unreachable;
    return *all;
}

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

std::string host_of(const opal_proc_t& process) {
    char* host = opal_get_proc_hostname(&process);
    std::string name = host != nullptr ? host : "unknown";
    if constexpr (BTL_RDMA_OMPI_SERIES != 4) std::free(host);
    return name;
}

// True for the first of all.
bool note_unreachable(const opal_proc_t& process) {
    std::string host = host_of(process);
    Unreachable& all = unreachable();
    const std::lock_guard lock(all.mutex);
    const bool is_first = all.peers.empty();
    all.peers.insert({process.proc_name.jobid, process.proc_name.vpid});
    all.hosts.insert(std::move(host));
    return is_first;
}

// "mlx5_0:1: the port is down; ..."
std::string list_reasons(const std::vector<SkippedPort>& ports) {
    std::string text;
    for (const SkippedPort& port : ports) text += (text.empty() ? "" : "; ") + port.name + ": " + port.reason;
    return text;
}

std::string why_unreachable(const opal_proc_t& process) {
    const PeerName peer{process.proc_name.jobid, process.proc_name.vpid};
    const std::string rank = "rank " + std::to_string(peer.rank);
    const std::optional<std::vector<std::uint8_t>> bytes = OpenMpiRuntime().fetch_modex(peer);
    if (!bytes) {
        return rank + " on host " + host_of(process) +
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

void forget_fallbacks() {
    Unreachable& all = unreachable();
    const std::lock_guard lock(all.mutex);
    all.peers.clear();
    all.hosts.clear();
}

void mention_down_ports(const Fabric& fabric) {
    if (fabric.down.empty() || !OpenMpiRuntime::is_first_on_host("down")) return;
    say("host " + own_host() + " starts the job with fewer rails (" + list_reasons(fabric.down) +
        "). Check the cable and the switch port, or name a port that is meant to be down in "
        "btl_rdma_if_exclude");
}

void on_no_port(const Fabric& fabric) {
    on_unused(fabric, list_reasons(fabric.skipped));
    if (fabric.down.empty() || !OpenMpiRuntime::is_first_on_host("down")) return;
    say("host " + own_host() + " has no usable port (" + list_reasons(fabric.down) +
        "), so its ranks fall back to another transport, such as TCP, if there is one. Check the cables and "
        "the switch ports");
}

void on_unused(const Fabric& fabric, const std::string& reason) {
    report_unused(fabric, reason);
    if (is_required())
        refuse_to_run("host " + own_host() + " has no usable port (" + reason + "). Run btl-rdma-info there");
}

void on_pml_chosen() {
    const std::string pml = chosen_pml();
    // Some PMLs only wrap another, which has then made itself known to the module.
    const bool uses_btls = pml == "rdma" || pml == "ob1" || is_module_in_use();
    const std::string passed_over =
        uses_btls ? "" : "another PML won: Open MPI chose " + pml + ", which does not use the plugin";
    report_pml(pml, passed_over);
    if (uses_btls || !is_required()) return;
    report_error(passed_over);
    refuse_to_run(passed_over + ". Run the job with --mca pml rdma");
}

void on_unreachable(const opal_proc_t& process) {
    const bool is_first = note_unreachable(process);
    if (is_required()) {
        const std::string reason = why_unreachable(process);
        report_error(reason);
        refuse_to_run(reason);
    }
    if (!is_first || !OpenMpiRuntime::is_first_on_host("fallback")) return;
    say("falling back to another transport, such as TCP, if there is one: " + why_unreachable(process) +
        ". With btl_rdma_required=1 this would end the job");
}

std::uint64_t unreachable_peers() {
    const std::lock_guard lock(unreachable().mutex);
    return unreachable().peers.size();
}

std::vector<std::string> unreachable_hosts() {
    const std::lock_guard lock(unreachable().mutex);
    return {unreachable().hosts.begin(), unreachable().hosts.end()};
}

}  // namespace btl_rdma
