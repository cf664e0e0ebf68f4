// What a simulated host shows through the C library: its name, interfaces and addresses.
#pragma once

#include <dlfcn.h>

#include <vector>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

struct Interface {
    const char* name;
    uint32_t index;
    uint32_t ip;
    int prefix_length;
    const Port* port;  // null for the loopback and the launch network
};

std::vector<Interface> host_interfaces();

template <class Function>
Function* next_definition(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace btl_rdma::sim
