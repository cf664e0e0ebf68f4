#include "test/mpi/plugin_calls.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <string_view>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

struct Library {
    std::uintptr_t base = 0, end = 0;

    bool contains(const void* code) const {
        const auto address = reinterpret_cast<std::uintptr_t>(code);
        return base <= address && address < end;
    }
};

constinit Library btl, pml, c_library, cxx_library;
constinit PluginCalls counted;
constinit thread_local bool is_counting = false;

int note_library(dl_phdr_info* info, std::size_t /*size*/, void* /*data*/) {
    Library library{info->dlpi_addr, info->dlpi_addr};
    for (int index = 0; index < info->dlpi_phnum; ++index) {
        const auto& segment = info->dlpi_phdr[index];
        if (segment.p_type == PT_LOAD) library.end = library.base + segment.p_vaddr + segment.p_memsz;
    }
    const std::string_view path = info->dlpi_name, name = path.substr(path.rfind('/') + 1);
    if (name == "mca_btl_rdma.so") btl = library;
    if (name == "mca_pml_rdma.so") pml = library;
    if (name.starts_with("libc.so")) c_library = library;
    if (name.starts_with("libstdc++.so")) cxx_library = library;
    return 0;
}

bool is_in_runtime(const void* code) { return c_library.contains(code) || cxx_library.contains(code); }

const void* first_caller_outside_runtime(const void* caller) {
    if (!is_in_runtime(caller)) return caller;
    std::array<void*, 16> frames{};
    // The unwinder may itself allocate and lock.
    is_counting = false;
    const auto end = frames.begin() + backtrace(frames.data(), frames.size());
    is_counting = true;
    const auto outside = std::find_if_not(std::find(frames.begin(), end, caller), end, is_in_runtime);
    return outside == end ? nullptr : *outside;
}

void note(Calls& calls, const void* caller) {
    if (!is_counting) return;
    caller = first_caller_outside_runtime(caller);
    // The byte before a return address belongs to the call.
    if (btl.contains(caller) || pml.contains(caller)) calls.add(reinterpret_cast<std::uintptr_t>(caller) - 1);
}

void note_allocation(const void* caller) { note(counted.allocations, caller); }

using Lock = int(pthread_mutex_t*);

int lock_by(std::atomic<Lock*>& next, const char* name, pthread_mutex_t* mutex, const void* caller) {
    if (next == nullptr) next = reinterpret_cast<Lock*>(dlsym(RTLD_NEXT, name));
    note(counted.locks, caller);
    return next.load()(mutex);
}

}  // namespace

void Calls::add(std::uintptr_t site) {
    ++count;
    const auto place =
        std::ranges::find_if(sites, [site](std::uintptr_t each) { return each == site || each == 0; });
    if (place != sites.end()) *place = site;
}

std::string Calls::list_sites() const {
    std::ostringstream text;
    for (const std::uintptr_t site : sites) {
        if (site == 0) continue;
        const bool is_in_btl = btl.base <= site && site < btl.end;
        text << (is_in_btl ? " btl+0x" : " pml+0x") << std::hex << site - (is_in_btl ? btl : pml).base;
    }
    return text.str();
}

void start_counting() {
    dl_iterate_phdr(note_library, nullptr);
    require(btl.end != 0 && (pml.end != 0 || !job.own_pml) && c_library.end != 0 && cxx_library.end != 0,
            "finding the libraries");
    counted = {};
    is_counting = true;
}

PluginCalls stop_counting() {
    is_counting = false;
    return counted;
}

}  // namespace btl_rdma::test

namespace test = btl_rdma::test;

extern "C" {

// glibc exports its allocator under these names too. They need no look-up, which would allocate.
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* block, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    return __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    return __libc_calloc(count, size);
}

void* realloc(void* block, std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    return __libc_realloc(block, size);
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    return __libc_memalign(alignment, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    return __libc_memalign(alignment, size);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
    test::note_allocation(__builtin_return_address(0));
    *block = __libc_memalign(alignment, size);
    return *block == nullptr ? ENOMEM : 0;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
    static constinit std::atomic<test::Lock*> next = nullptr;
    return test::lock_by(next, "pthread_mutex_lock", mutex, __builtin_return_address(0));
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
    static constinit std::atomic<test::Lock*> next = nullptr;
    return test::lock_by(next, "pthread_mutex_trylock", mutex, __builtin_return_address(0));
}

// The plugin does this only to hand the data path to its service thread, under a lock that it has just taken.
// That depends on timing, not on the traffic, so the lock is not counted.
int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
    static const auto next = reinterpret_cast<int (*)(pthread_cond_t*)>(dlsym(RTLD_NEXT, __func__));
    test::Calls handovers;
    test::note(handovers, __builtin_return_address(0));
    test::counted.locks.count -= handovers.count;
    return next(condition);
}

}  // extern "C"
