#include "btl_rdma/mca/memory_hooks.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>

#include "btl_rdma/mca/compat/open_mpi.hpp"
#include "btl_rdma/memory/range.hpp"

// These headers are used nowhere else, and not all of them declare C linkage.
extern "C" {
#include "opal/mca/memory/base/base.h"
#include "opal/mca/patcher/patcher.h"
#include "opal/memoryhooks/memory.h"
#include "opal/memoryhooks/memory_internal.h"
#include "opal/runtime/opal_params.h"
}

namespace btl_rdma {
namespace {

std::atomic<Memory*> listener{nullptr};
std::atomic<unsigned> reports_under_way{0};
std::atomic<void*> awaited_address{nullptr};  // cleared when it is reported

void report(void* address, std::size_t size, void* /*data*/, bool /*from_allocator*/) {
    if (awaited_address.load() == address) awaited_address = nullptr;
    ++reports_under_way;
    if (Memory* memory = listener.load()) memory->note_unmapped(address, size);
    --reports_under_way;
}

// Before Linux 5.12, a parent that writes after fork moves off its pinned pages.
void report_everything() { report(nullptr, SIZE_MAX, nullptr, false); }

[[gnu::noinline]] void* report_and_remap(void* address, std::size_t size, std::size_t new_size, int flags,
                                         void* target) {
    const bool has_target = (flags & MREMAP_FIXED) != 0;
    if (address != MAP_FAILED && size != 0) opal_mem_hooks_release_hook(address, size, true);
    if (has_target) opal_mem_hooks_release_hook(target, new_size, true);
    return reinterpret_cast<void*>(
        syscall(SYS_mremap, address, size, new_size, flags, has_target ? target : nullptr));
}

// Takes the place of Open MPI's hook, which does not report the pages that a mapping is moved onto.
// The patcher may rewrite this function's entry, so the work is done in another.
void* intercept_mremap(void* address, std::size_t size, std::size_t new_size, int flags, void* target) {
    OPAL_PATCHER_BEGIN;
    void* result = report_and_remap(address, size, new_size, flags, target);
    OPAL_PATCHER_END;
    return result;
}

template <class Action>
bool is_reported(void* address, const Action& action) {
    awaited_address = address;
    action();
    return awaited_address.exchange(nullptr) == nullptr;
}

// Open MPI goes on claiming support after its hooks have been removed, so they are tried out.
bool hooks_report_munmap() {
    void* page = mmap(nullptr, page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page != MAP_FAILED && is_reported(page, [&] { munmap(page, page_size()); });
}

bool hooks_report_mremap_target() {
    const std::size_t size = page_size();
    void* source = mmap(nullptr, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (source == MAP_FAILED) return false;
    void* target = static_cast<std::byte*>(source) + size;
    bool moved = false;
    const bool reported = is_reported(
        target, [&] { moved = mremap(source, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target; });
    moved ? munmap(target, size) : munmap(source, 2 * size);
    return reported;
}

// The patch goes when the memory framework closes, which may be long after; the plugin stays mapped.
bool cover_mremap_target() {
    if (hooks_report_mremap_target()) return true;
    const auto original = reinterpret_cast<std::uintptr_t>(dlsym(RTLD_NEXT, "mremap"));
    const auto hook = reinterpret_cast<std::uintptr_t>(intercept_mremap);
    // By address, because Open MPI 5 refuses to patch a symbol twice.
    return original != 0 && opal_patcher->patch_address != nullptr &&
           opal_patcher->patch_address(original, hook) == OPAL_SUCCESS && hooks_report_mremap_target();
}

}  // namespace

MemoryHooks::MemoryHooks() {
    if (opal_leave_pinned == 0 && !opal_leave_pinned_pipeline) return;
    opened_ = mca_base_framework_open(&opal_memory_base_framework, MCA_BASE_OPEN_DEFAULT) == OPAL_SUCCESS;
    registered_ = opened_ && opal_mem_hooks_register_release(report, nullptr) == OPAL_SUCCESS;
    static const bool follows_fork = pthread_atfork(nullptr, report_everything, nullptr) == 0;
    available_ = registered_ && follows_fork && hooks_report_munmap() && cover_mremap_target();
}

MemoryHooks::~MemoryHooks() {
    report_to(nullptr);
    if (registered_) opal_mem_hooks_unregister_release(report);
    if (opened_) mca_base_framework_close(&opal_memory_base_framework);
}

void MemoryHooks::report_to(Memory* memory) {
    if (listener.exchange(memory) == nullptr) return;
    while (reports_under_way.load() != 0) sched_yield();
}

}  // namespace btl_rdma
