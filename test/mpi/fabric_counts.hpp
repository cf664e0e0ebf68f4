#pragma once

#include <dlfcn.h>

#include <cstdint>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {

// A count of the simulated fabric, for one port or device, or summed over this host. docs/simulator.md lists
// them.
inline std::uint64_t fabric_count(const char* name, const char* where = nullptr) {
    using Count = std::uint64_t(const char*, const char*);
    auto* const count = reinterpret_cast<Count*>(dlsym(RTLD_DEFAULT, "btl_rdma_sim_count"));
    require(count != nullptr, "finding the simulated fabric");
    return count != nullptr ? count(name, where) : 0;
}

}  // namespace btl_rdma::test
