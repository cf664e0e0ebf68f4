// An accelerator component for Open MPI 5.0, with no GPU behind it. Open MPI 4.1 has no such interface.
#include "test/accelerator/standin.hpp"

#include "btl_rdma/mca/compat/open_mpi.hpp"

#if BTL_RDMA_OMPI_SERIES != 4
#include <sys/mman.h>

#include <cstring>

extern "C" {
#include "opal/mca/accelerator/accelerator.h"

extern opal_accelerator_base_module_t opal_accelerator_null_module;
[[gnu::visibility("default")]] btl_rdma::test::StandInMemory btl_rdma_standin_memory;
[[gnu::visibility("default")]] extern opal_accelerator_base_component_t mca_accelerator_standin_component;
}

namespace btl_rdma::test {
namespace {

StandInMemory& memory = btl_rdma_standin_memory;

bool is_on_device(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory.device) <
           StandInMemory::kBytes;
}

void* reachable(const void* address) {
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(address));
    return is_on_device(address) ? memory.view + (bytes - memory.device) : bytes;
}

int check_address(const void* address, int* device, std::uint64_t* flags) {
    *device = 0;
    *flags = 0;
    return is_on_device(address) ? 1 : 0;
}

int copy(int /*to_device*/, int /*from_device*/, void* to, const void* from, std::size_t size,
         opal_accelerator_transfer_type_t /*direction*/) {
    if (memory.fails_copies) return OPAL_ERROR;
    std::memmove(reachable(to), reachable(from), size);
    return OPAL_SUCCESS;
}

std::byte* map(int protection) {
    void* address = mmap(nullptr, StandInMemory::kBytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address);
}

opal_accelerator_base_module_t* start() {
    static opal_accelerator_base_module_t module = opal_accelerator_null_module;
    module.check_addr = check_address;
    module.mem_copy = module.mem_move = copy;
    memory = {map(PROT_NONE), map(PROT_READ | PROT_WRITE)};
    return memory.device != nullptr && memory.view != nullptr ? &module : nullptr;
}

void stop(opal_accelerator_base_module_t* /*module*/) {}

}  // namespace
}  // namespace btl_rdma::test

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
opal_accelerator_base_component_t mca_accelerator_standin_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "standin"},
    .accelerator_init = btl_rdma::test::start,
    .accelerator_finalize = btl_rdma::test::stop,
};
#endif
