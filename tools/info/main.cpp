#include <algorithm>
#include <iostream>

#include "btl_rdma_config.h"
#include "connect/sa/sa_client.hpp"
#include "tools/common/command_line.hpp"
#include "tools/info/findings.hpp"
#include "tools/info/gpus.hpp"
#include "tools/info/pml_choice.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kDescription =
    "Lists this host's RDMA ports and GPUs as the plugin sees them, and says what keeps jobs from using "
    "them.\v"
    "Open MPI's btl_rdma_* settings apply, from its files and from OMPI_MCA_* variables.\n"
    "Exit status: 0 if the host is ready, 1 if it is not, 2 for a wrong option.";

const char* severity_of(const Finding& finding) { return finding.is_error ? "error" : "warning"; }

void print_text(const Survey& survey, const Site& site, const std::vector<SurveyedGpu>& gpus,
                const std::vector<Finding>& findings, bool is_ready) {
    for (const SurveyedPort& port : survey.ports) std::cout << as_text(port) << '\n';
    for (const SurveyedGpu& gpu : gpus) std::cout << as_text(gpu) << '\n';
    if (!site.version.empty()) std::cout << as_text(PmlChoice(site)) << '\n';
    for (const Finding& finding : findings) {
        std::cout << severity_of(finding) << " [" << finding.id << "]: " << finding.problem
                  << "\n  remedy: " << finding.remedy << "\n\n";
    }
    if (is_ready) {
        std::cout << "Ready: Open MPI " << site.version << " has the plugin, which can use "
                  << survey.fabric.ports.size() << " of " << survey.ports.size() << " ports.\n";
    } else {
        std::cout << "Not ready.\n";
    }
}

void print_json(const Survey& survey, const Site& site, const std::vector<SurveyedGpu>& gpus,
                const std::vector<Finding>& findings, bool is_ready) {
    Json ports = Json::array(), listed_gpus = Json::array(), problems = Json::array(), json = Json::object();
    for (const SurveyedPort& port : survey.ports) ports.add(as_json(port));
    for (const SurveyedGpu& gpu : gpus) listed_gpus.add(as_json(gpu));
    for (const Finding& finding : findings) {
        Json one = Json::object();
        one.set("severity", severity_of(finding)).set("id", finding.id);
        problems.add(one.set("problem", finding.problem).set("remedy", finding.remedy));
    }
    json.set("version", BTL_RDMA_VERSION).set("open_mpi", site.version.empty() ? Json() : Json(site.version));
    json.set("ready", is_ready).set("ports", ports).set("findings", problems);
    std::cout << json.set("gpus", listed_gpus).text() << '\n';
}

Json as_json(const sa::PathRecord& path) {
    Json json = Json::object();
    json.set("gid", sa::gid_text(path.destination())).set("lid", path.destination_lid());
    json.set("source_lid", path.source_lid())
        .set("pkey", path.pkey())
        .set("service_level", path.service_level());
    return json.set("mtu", bytes_of_mtu(path.mtu())).set("rate", path.rate());
}

void print_paths(const Site& site, bool wants_json) {
    const Fabric fabric = discover(site.settings().discovery);
    if (std::ranges::count(fabric.ports, PortKind::kInfiniBand, &Port::kind) == 0)
        throw Error(
            "only InfiniBand has a subnet administrator, and this host has no active InfiniBand port");
    Json tables = Json::object();
    for (const Port& port : fabric.ports) {
        if (port.kind != PortKind::kInfiniBand) continue;
        const std::vector<sa::PathRecord> paths = sa::query_paths(sa::query_source_for(port));
        Json table = Json::array();
        if (!wants_json) std::cout << port.name() << ": " << paths.size() << " paths\n";
        for (const sa::PathRecord& path : paths) {
            if (!wants_json) std::cout << "  " << to_string(path) << '\n';
            table.add(as_json(path));
        }
        tables.set(port.name(), table);
    }
    if (wants_json) std::cout << tables.text() << '\n';
}

int run(int argc, char** argv) {
    bool wants_json = false, is_strict = false, wants_paths = false;
    Expectations expected;
    parse_command_line(
        argc, argv, kDescription,
        {flag("json", wants_json, "Print JSON"),
         flag("strict", is_strict, "Count the host as not ready after a warning too"),
         flag("paths", wants_paths, "Print the subnet administrator's path table; usually needs root"),
         {"expect-ports", "N|NAMES", "Fail without so many usable ports, or without these: mlx5_0:1,mlx5_1:1",
          std::bind_front(&Expectations::take_ports, &expected)},
         {"expect-rate", "RATE", "Fail if those ports, or else all rails, are slower: 100G, 200Gb/s or NDR",
          std::bind_front(&Expectations::take_rate, &expected)},
         {"expect-mtu", "BYTES", "Fail if those ports, or else all rails, have a smaller RDMA MTU: 4096",
          std::bind_front(&Expectations::take_mtu, &expected)}});
    if (wants_paths && expected != Expectations{}) {
        std::cerr << "btl-rdma-info: --paths checks nothing, so it cannot go with an --expect option\n";
        return kCannotRun;
    }
    const Site site = read_site();
    if (wants_paths) {
        print_paths(site, wants_json);
        return kHealthy;
    }
    const Survey survey = survey_ports(site);
    const std::vector<Finding> findings = examine_host(survey, site, expected);
    const bool is_ready = findings.empty() || (!is_strict && !findings.front().is_error);
    (wants_json ? print_json : print_text)(survey, site, survey_gpus(survey, site), findings, is_ready);
    return is_ready ? kHealthy : kFaultFound;
}

}  // namespace
}  // namespace btl_rdma::tools

int main(int argc, char** argv) try {
    return btl_rdma::tools::run(argc, argv);
} catch (const std::exception& error) {
    std::cerr << "btl-rdma-info: " << error.what() << '\n';
    return btl_rdma::tools::kFaultFound;
}
