#include "btl_rdma/mca/compat/region_lookup.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>

#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {
namespace {

std::atomic<bool> lookup_locks_exclusively{false};

AddressRange find_lookup(const void* caller) {
    Dl_info info{};
    if (dladdr(caller, &info) == 0) return {};
    const Owner<void, dlclose> library(dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
    void* function = library ? dlsym(library.get(), "ompi_osc_rdma_find_dynamic_region") : nullptr;
    void* symbol = nullptr;
    if (function == nullptr || dladdr1(function, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr)
        return {};
    const auto begin = reinterpret_cast<std::uintptr_t>(function);
    return {begin, begin + static_cast<const ElfW(Sym)*>(symbol)->st_size};
}

bool is_in_lookup(const void* caller) {
    static const AddressRange lookup = find_lookup(caller);
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    return lookup.contains({address, address + 1});
}

}  // namespace

void note_exclusive_lock(const void* caller) {
    if (is_in_lookup(caller)) lookup_locks_exclusively = true;
}

bool waits_for_own_lock(const void* caller) { return lookup_locks_exclusively && is_in_lookup(caller); }

}  // namespace btl_rdma
