#pragma once

#include <string>

namespace btl_rdma {

// Writes by way of a rename, so that neither a reader nor a killed process meets half a file. It makes the
// directory, with its parents. Throws Error.
void replace_file(const std::string& directory, const std::string& name, const std::string& text);

}  // namespace btl_rdma
