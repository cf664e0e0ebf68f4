#include "test/sim/core/gpu_memory.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "test/accelerator/standin.hpp"

namespace btl_rdma::sim {
namespace {

// The calls are raw, since Open MPI's memory hooks must not hear of the device's mappings.
int attach(int file, uint64_t offset, Region& region) {
    const uint64_t page = getpagesize(), skew = offset % page;
    struct stat status {};
    if (fstat(file, &status) != 0) return EBADF;
    const auto size = static_cast<uint64_t>(status.st_size);
    if (region.length == 0 || offset > size || region.length > size - offset || region.iova % page != skew)
        return EINVAL;
    const long address =
        syscall(SYS_mmap, 0, skew + region.length, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset - skew);
    if (address == -1) return errno;
    region.start = address + skew;
    region.is_on_gpu = true;
    return 0;
}

}  // namespace

int attach_dma_buf(int file, Region& region) {
    if (options().no_dma_buf) return EOPNOTSUPP;
    return attach(file, test::start_of_dma_buf(file) + region.start, region);
}

int attach_peer_memory(Region& region) {
    auto* const gpus = options().peer_memory ? test::find_stand_in_gpus(RTLD_NOLOAD) : nullptr;
    uint64_t offset = 0;
    const int file = gpus ? gpus->pin_for_peer(region.start, region.length, offset) : -1;
    return file < 0 ? EFAULT : attach(file, offset, region);
}

void detach(const Region& region) {
    const uint64_t skew = region.start % getpagesize();
    if (region.is_on_gpu) syscall(SYS_munmap, region.start - skew, skew + region.length);
}

}  // namespace btl_rdma::sim
