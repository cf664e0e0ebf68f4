#include "tools/common/site.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma::tools {
namespace {

std::string output_of(const std::string& command) {
    std::string text;
    const Owner<FILE, pclose> pipe(popen(command.c_str(), "re"));
    std::array<char, 4096> block{};
    while (const std::size_t size = pipe ? std::fread(block.data(), 1, block.size(), pipe.get()) : 0)
        text.append(block.data(), size);
    return text;
}

// "mca:btl:rdma:param:btl_rdma_pkey:value:0x8001", or "mca:pml:ucx:version:..."
void take_line(Site& site, const std::string& line) {
    std::istringstream stream(line);
    std::array<std::string, 6> fields;
    for (std::string& field : fields) std::getline(stream, field, ':');
    const auto& [root, framework, component, what, name, aspect] = fields;
    if (line.starts_with("ompi:version:full:")) site.version = what;
    if (root != "mca") return;
    if (what == "version") site.components.insert(framework + ":" + component);
    if (what != "param") return;
    std::string rest;
    std::getline(stream, rest);
    // ompi_info puts quotes around a value that has a colon.
    if (rest.find(':') != std::string::npos && rest.starts_with('"') && rest.ends_with('"'))
        rest = rest.substr(1, rest.size() - 2);
    if (aspect == "value") site.parameters[name] = rest;
}

Site ask_ompi_info(const std::string& launcher) {
    Site site;
    std::istringstream lines(output_of(launcher + "ompi_info --parsable --all 2>/dev/null </dev/null"));
    for (std::string line; std::getline(lines, line);) take_line(site, line);
    return site;
}

std::string full_name(const char* name) { return std::string(kParameterPrefix) + name; }

}  // namespace

std::string Site::parameter(const std::string& name) const {
    if (const auto found = parameters.find(name); found != parameters.end()) return found->second;
    const char* value = std::getenv(("OMPI_MCA_" + name).c_str());
    return value == nullptr ? "" : value;
}

bool Site::may_select(const std::string& framework, const std::string& component) const {
    const std::string list = parameter(framework);
    const bool excludes = list.starts_with('^');
    const bool is_listed = std::ranges::count(split_names(list.substr(excludes ? 1 : 0)), component) != 0;
    return components.contains(framework + ":" + component) && (list.empty() || is_listed != excludes);
}

std::optional<std::string> Site::find_component(const std::string& name) const {
    std::istringstream path(parameter("mca_base_component_path"));
    for (std::string file; std::getline(path, file, ':');) {
        if (access(file.append("/").append(name).c_str(), F_OK) == 0) return file;
    }
    return std::nullopt;
}

Settings Site::settings() const {
    ParameterValues values;
    // For a value that it refuses, the plugin shows the default, and the reason apart.
    if (const auto error = parameters.find(full_name(kErrorVariable)); error != parameters.end())
        values.refuse(error->second);
    for (const Parameter& each : parameter_table()) values.set(each, parameter(full_name(each.name)));
    return make_settings(values);
}

std::string Site::unknown_names() const {
    const auto warning = parameters.find(full_name(kWarningVariable));
    return warning == parameters.end() ? "" : warning->second;
}

Site read_site() { return ask_ompi_info(""); }

Site read_site_through_mpirun() {
    // If it saw a scheduler's allocation or a host file, mpirun would start a daemon on each of their hosts.
    return ask_ompi_info(
        "env -u SLURM_JOBID -u SLURM_JOB_ID -u PBS_JOBID -u LSB_JOBID -u JOB_ID -u FLUX_URI timeout 60 "
        "mpirun --allow-run-as-root --prtemca prte_default_hostfile none --bind-to none -n 1 ");
}

}  // namespace btl_rdma::tools
