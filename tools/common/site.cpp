#include "tools/common/site.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/verbs/parameter_range.hpp"
#include "connect/connections.hpp"

namespace btl_rdma::tools {
namespace {

std::string output_of(const char* command) {
    std::string text;
    const Owner<FILE, pclose> pipe(popen(command, "re"));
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
    std::erase(rest, '"');
    if (aspect == "value") site.parameters[name] = rest;
    if (aspect == "source" && (rest == "environment" || rest.find("/.openmpi/") != std::string::npos))
        site.set_by_user.insert(name);
}

std::optional<int> number_of(const Site& site, const ParameterRange& range) {
    const std::string text = site.parameter(std::string("btl_rdma_") + range.name);
    if (text.empty()) return std::nullopt;
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || *end != '\0' || !range.holds(value)) throw range.refusal(text);
    return value;
}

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

ConnectSettings Site::connect_settings() const {
    ConnectSettings settings;
    settings.cpc_include = parameter("btl_rdma_cpc_include");
    settings.cpc_exclude = parameter("btl_rdma_cpc_exclude");
    settings.oob_if_include = parameter("btl_rdma_oob_if_include");
    settings.port_range = parameter("btl_rdma_port_range");
    settings.retry_count = number_of(*this, kRetryCount).value_or(settings.retry_count);
    settings.ack_timeout = number_of(*this, kAckTimeout).value_or(settings.ack_timeout);
    settings.service_level = number_of(*this, kServiceLevel).value_or(0);
    settings.traffic_class = number_of(*this, kTrafficClass).value_or(0);
    validate(settings);
    return settings;
}

DiscoverySettings Site::discovery_settings() const {
    DiscoverySettings settings;
    settings.if_include = parameter("btl_rdma_if_include");
    settings.if_exclude = parameter("btl_rdma_if_exclude");
    settings.pkey = parse_pkey(parameter("btl_rdma_pkey"));
    if (const int index = number_of(*this, kGidIndex).value_or(-1); index >= 0) settings.gid_index = index;
    return settings;
}

Site read_site() {
    Site site;
    std::istringstream lines(output_of("ompi_info --parsable --all 2>/dev/null </dev/null"));
    for (std::string line; std::getline(lines, line);) take_line(site, line);
    return site;
}

}  // namespace btl_rdma::tools
