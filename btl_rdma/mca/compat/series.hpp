#pragma once

#include <cctype>
#include <optional>
#include <string>

#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {

// The loader does not compare a framework's version, and the series differ in every structure. This is the
// message for a job that runs another series than the one that the plugin was built for.
inline std::optional<std::string> wrong_series() {
    const std::string version = opal_version_string;
    const bool is_version = version.size() > 1 && std::isdigit(version[0]) != 0 && version[1] == '.';
    if (!is_version || version.starts_with(kOpenMpiSeries)) return std::nullopt;
    const std::string built_for = std::string("this plugin was built for Open MPI ").append(kOpenMpiSeries);
    return built_for + ", but the job runs " + version + ". It is not used; build it again for that version.";
}

}  // namespace btl_rdma
