// Whether this host has the plugin's own PML, and which PML its jobs would run with.
#pragma once

#include <optional>
#include <string>

#include "tools/common/site.hpp"

namespace btl_rdma::tools {

struct PmlChoice {
    explicit PmlChoice(const Site& site);

    std::optional<std::string> file;  // mca_pml_rdma.so, if it is on the path of components
    bool is_loadable;
    bool is_named;   // Open MPI ends every job if a component that is named cannot be loaded
    bool is_chosen;  // of a list of PMLs, Open MPI considers the first alone
};

// What the host has, and when to use which PML.
std::string as_text(const PmlChoice& choice);

}  // namespace btl_rdma::tools
