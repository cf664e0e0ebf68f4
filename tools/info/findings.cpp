#include "tools/info/findings.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "btl_rdma/fabric/host/sysfs.hpp"
#include "btl_rdma/memory/lock_limit.hpp"
#include "btl_rdma/parameters/unexpected_limit.hpp"
#include "btl_rdma/transport/transport.hpp"
#include "tools/info/pcie_findings.hpp"
#include "tools/info/pml_choice.hpp"
#include "tools/info/port_advice.hpp"
#include "tools/info/shortfalls.hpp"

namespace btl_rdma::tools {
namespace {

// Below this, large messages are often copied.
constexpr std::size_t kComfortableLockLimit = 64 << 20;
constexpr const char* kHowToCorrect = "Correct it in the environment or in openmpi-mca-params.conf";

std::vector<std::string> names_in(const char* directory) {
    std::vector<std::string> names;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(directory, ignored))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

class Examination {
  public:
    Examination(const Survey& survey, const Site& site) : survey_(survey), site_(site) {}

    std::vector<Finding> run() {
        if (!survey_.bad_parameter.empty())
            findings_.push_back({true, "parameter", survey_.bad_parameter, kHowToCorrect});
        examine_devices();
        for (const SurveyedPort& port : survey_.ports) examine_port(port);
        if (!has_port() && findings_.empty()) {
            findings_.push_back({true, "no-port", "every port is left out",
                                 "Check btl_rdma_if_include and btl_rdma_if_exclude"});
        }
        if (const std::string names = site_.unknown_names(); !names.empty())
            findings_.push_back({false, "parameter", names, "Correct the name, or delete the setting"});
        examine_locked_memory();
        examine_open_mpi();
        return findings_;
    }

  private:
    [[nodiscard]] bool has_port() const { return !survey_.fabric.ports.empty(); }

    // One bad port or device is only a warning while another serves.
    void note(const char* id, const std::string& problem, const std::string& remedy) {
        findings_.push_back({!has_port(), id, problem, remedy});
    }

    // Checks that this user may open a device node. If not, adds a finding and returns false.
    bool examine_node(const std::string& node, const char* module) {
        if (access(node.c_str(), R_OK | W_OK) == 0) return true;
        if (errno == ENOENT) {
            note("no-device-node", node + " does not exist",
                 std::string("Run \"modprobe ") + module +
                     "\"; in a container, pass --device /dev/infiniband");
        } else {
            note("permissions", "this user may not read and write " + node,
                 "Install rdma-core, whose udev rules open it, or run \"chmod a+rw " + node + "\"");
        }
        return false;
    }

    static std::string node_of(const std::string& device) {
        for (const std::string& name : names_in("/sys/class/infiniband_verbs")) {
            if (read_attribute("/sys/class/infiniband_verbs/" + name + "/ibdev") == device + "\n")
                return "/dev/infiniband/" + name;
        }
        return "/dev/infiniband/uverbs0";
    }

    void examine_devices() {
        const std::vector<std::string> of_kernel = names_in("/sys/class/infiniband");
        if (of_kernel.empty() && survey_.devices.empty()) {
            return note("no-device", "this host has no RDMA device",
                        "Load the adapter's RDMA driver (such as mlx5_ib, irdma, bnxt_re or iw_cxgb4), and "
                        "check with \"rdma link\"");
        }
        for (const std::string& name : of_kernel) {
            if (std::ranges::count(survey_.devices, name) != 0 || !examine_node(node_of(name), "ib_uverbs"))
                continue;
            note("no-provider", "the kernel has " + name + ", but libibverbs has no provider for it",
                 "Install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)");
        }
        for (const SkippedPort& device : survey_.closed) {
            if (examine_node(node_of(device.name), "ib_uverbs"))
                note("device", device.name + ": " + device.reason, "Check ulimit -l, and the kernel's log");
        }
    }

    void examine_port(const SurveyedPort& port) {
        if (port.data_path && port.data_path->has_failed_test) {
            findings_.push_back({false, "direct-path", port.facts.name() + ": " + port.data_path->reason,
                                 "Jobs go through libibverbs, which is slower. Please report this with the "
                                 "output of ibv_devinfo; btl_rdma_direct=0 skips the test"});
        }
        const std::optional<PortAdvice> advice = advise_on(port);
        if (!advice) return;
        if (advice->suspects_cm_node && !examine_node("/dev/infiniband/rdma_cm", "rdma_ucm")) return;
        note(advice->id, port.facts.name() + ": " + port.reason, advice->remedy);
    }

    // Tests the locked-memory limit by pinning what the plugin pins at its start.
    void examine_locked_memory() {
        if (!has_port()) return;
        const std::size_t limit = raise_lock_limit();
        const std::string problem = "the locked-memory limit (ulimit -l) is " + describe_bytes(limit);
        try {
            Memory memory(survey_.fabric, {.cache = false, .watch_with_userfaultfd = false, .limit = {}});
            try_pinning_transport_memory(survey_.fabric, memory);
        } catch (const Error& error) {
            findings_.push_back({true, "locked-memory",
                                 limit == kUnlimited ? error.what() : problem + ", too little for the plugin",
                                 kHowToRaiseLockLimit});
            return;
        }
        if (limit < kComfortableLockLimit)
            findings_.push_back(
                {false, "locked-memory", problem + ", so large messages are slower", kHowToRaiseLockLimit});
    }

    // Since 5.0, mpirun passes settings of PMIx on to the ranks, and one of them replaces the component path.
    // Inside a job, ompi_info has seen that already.
    void examine_launcher() {
        if (site_.version.starts_with("4.") || std::getenv("PMIX_RANK") != nullptr) return;
        const Site of_rank = read_site_through_mpirun();
        if (of_rank.version.empty() || of_rank.parameters.contains("btl_rdma_if_include")) return;
        findings_.push_back(
            {true, "hidden-plugin",
             "mpirun sets mca_base_component_path to " + of_rank.parameter("mca_base_component_path") +
                 ", and so finds no plugin",
             "Load the plugin's environment module, or delete that setting from pmix-mca-params.conf, since "
             "PMIx does not need it. Without root, put \"opal_mca_base_component_path = "
             "SYS_DEFAULT:USER_DEFAULT\" in ~/.openmpi/mca-params.conf"});
    }

    void examine_open_mpi() {
        const auto fail = [this](const char* id, const std::string& problem, const std::string& remedy) {
            findings_.push_back({true, id, problem, remedy});
        };
        const std::string open_mpi = "Open MPI " + site_.version;
        if (site_.version.empty()) {
            return fail("no-open-mpi", "there is no working ompi_info on PATH",
                        "Install Open MPI 4.1, 5.0 or 6.0, or load its environment module");
        }
        if (!site_.parameters.contains("btl_rdma_if_include")) {
            if (const std::optional<std::string> file = site_.find_component("mca_btl_rdma.so")) {
                return fail("wrong-open-mpi",
                            open_mpi + " cannot use " + *file + ", which was built for another",
                            "Build the plugin again with this Open MPI on PATH, and install it");
            }
            return fail(
                "no-plugin",
                open_mpi + " finds no mca_btl_rdma.so in " + site_.parameter("mca_base_component_path"),
                "Load the plugin's environment module, install its package, or run \"make install\"");
        }
        examine_launcher();
        if (!site_.may_select("btl", "rdma")) {
            fail("switched-off",
                 "the parameter btl is \"" + site_.parameter("btl") + "\", which leaves the plugin out",
                 "Add rdma to the list in openmpi-mca-params.conf or OMPI_MCA_btl");
        }
        examine_pml();
    }

    [[nodiscard]] bool has_device(const char* prefix) const {
        return std::ranges::any_of(survey_.devices,
                                   [&](const auto& name) { return name.starts_with(prefix); });
    }

    [[nodiscard]] std::string rival_pml() const {
        const bool ucx_takes_any = site_.parameter("pml_ucx_devices") == "any";
        if (site_.may_select("pml", "ucx") && (has_device("mlx") || ucx_takes_any)) return "ucx";
        const bool has_mtl = site_.may_select("mtl", "ofi") ||
                             (site_.may_select("mtl", "psm2") && has_device("hfi")) ||
                             (site_.may_select("mtl", "psm") && has_device("qib"));
        return site_.may_select("pml", "cm") && has_mtl ? "cm" : "";
    }

    void examine_unexpected_limit() {
        try {
            parse_unexpected_limit(site_.parameter(kUnexpectedLimitName));
        } catch (const Error& error) {
            findings_.push_back({true, "parameter", error.what(), kHowToCorrect});
        }
    }

    void examine_pml() {
        const PmlChoice own(site_);
        const std::string setting = "the parameter pml is \"" + site_.parameter("pml") + "\"";
        if (own.is_named && !own.is_loadable) {
            const std::string problem =
                own.file ? "cannot load " + *own.file
                         : "finds no mca_pml_rdma.so in " + site_.parameter("mca_base_component_path");
            return findings_.push_back(
                {true, "no-pml", setting + ", but Open MPI " + problem,
                 "Install it from the same build as mca_btl_rdma.so, or set pml to ob1"});
        }
        if (own.is_chosen) return examine_unexpected_limit();
        const std::string name = own.is_loadable ? "rdma" : "ob1";
        const std::string remedy =
            "Pass --mca pml " + name + ", or put \"pml = " + name + "\" in openmpi-mca-params.conf";
        if (!site_.may_select("pml", "ob1")) {
            findings_.push_back(
                {true, "other-pml", setting + ", and only rdma and ob1 use the plugin", remedy});
        } else if (const std::string rival = rival_pml(); !rival.empty() && has_port()) {
            findings_.push_back(
                {false, "other-pml",
                 "the PML " + rival + " is likely to win over ob1, and does not use the plugin", remedy});
        }
    }

    const Survey& survey_;
    const Site& site_;
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> examine_host(const Survey& survey, const Site& site, const Expectations& expected) {
    std::vector<Finding> findings = Examination(survey, site).run();
    std::ranges::move(find_shortfalls(survey.ports, expected), std::back_inserter(findings));
    std::ranges::move(examine_pcie_links(survey.ports), std::back_inserter(findings));
    std::ranges::stable_partition(findings, &Finding::is_error);
    return findings;
}

}  // namespace btl_rdma::tools
