// What users typed, and where: the environment, which also carries the command line, and the parameter files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {

class ParameterSources {
  public:
    ParameterSources();

    // The text that Open MPI's order of precedence gives this variable, if any does.
    [[nodiscard]] std::optional<std::string> text_of(const mca_base_var_t& variable) const;

  private:
    std::map<std::string, std::string> overrides_;
};

// One for each btl_rdma_* name that is set and does not exist.
std::vector<std::string> unknown_name_warnings();

}  // namespace btl_rdma
