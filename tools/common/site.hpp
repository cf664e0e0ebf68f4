// This host's Open MPI and its settings, as the ompi_info on PATH reports them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "btl_rdma/parameters/settings.hpp"

namespace btl_rdma::tools {

struct Site {
    std::string version;               // empty without Open MPI
    std::set<std::string> components;  // "pml:ucx"
    std::map<std::string, std::string> parameters;

    // A parameter's value from the configuration files and the environment; from the environment alone if no
    // component declares it.
    [[nodiscard]] std::string parameter(const std::string& name) const;
    // Whether the component is installed, and its framework's list admits it.
    [[nodiscard]] bool may_select(const std::string& framework, const std::string& component) const;
    // The first file of that name on the path of components, whether or not it can be loaded.
    [[nodiscard]] std::optional<std::string> find_component(const std::string& name) const;

    // The settings that the plugin would have. Throws Error if it would refuse a value.
    [[nodiscard]] Settings settings() const;
    // What the plugin says of names that it does not know. Empty if there are none.
    [[nodiscard]] std::string unknown_names() const;
};

Site read_site();
// The same as a rank sees it that mpirun starts on this host. The version is empty if none could be started.
Site read_site_through_mpirun();

}  // namespace btl_rdma::tools
