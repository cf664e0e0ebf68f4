// For code that stands between the plugin and libibverbs.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace btl_rdma::workload {

inline const void* library_of(void* symbol) {
    Dl_info info{};
    return symbol != nullptr && dladdr(symbol, &info) != 0 ? info.dli_fbase : nullptr;
}

// A plain look-up may find libibverbs' obsolete version of a call, and a versioned one may skip a stand-in.
template <typename Function>
Function* next_definition(const char* name) {
    void* plain = dlsym(RTLD_NEXT, name);
    void* current = dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
    if (plain == nullptr) {
        std::fprintf(stderr, "no library of this process has %s\n", name);
        std::abort();
    }
    return reinterpret_cast<Function*>(library_of(current) == library_of(plain) ? current : plain);
}

}  // namespace btl_rdma::workload
