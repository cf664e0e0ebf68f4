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

// Whether other hosts are reached through the interface only by naming its address as the source.
inline bool routes_by_source(const Interface& interface) {
    return options().host_routes && interface.port && is_ethernet(*interface.port);
}

// Answers RDMA_VERBS_IOCTL with an error number. Each of the two preloaded libraries has its own.
int run_verbs_method(int fd, void* argument);

template <class Function>
Function* next_definition(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace btl_rdma::sim
