#include "btl_rdma/memory/gpu/regions.hpp"

#include "btl_rdma/memory/regions.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

ibv_mr* register_dma_buf([[maybe_unused]] const Device& device, [[maybe_unused]] AddressRange pages,
                         [[maybe_unused]] int file, [[maybe_unused]] std::uint64_t offset,
                         [[maybe_unused]] unsigned flags) {
#if BTL_RDMA_HAVE_DMA_BUF
    return ibv_reg_dmabuf_mr(device.domain.get(), offset, pages.size(), pages.begin, file,
                             static_cast<int>(flags));
#else
    errno = EOPNOTSUPP;
    return nullptr;
#endif
}

}  // namespace

MemoryRegion register_gpu_memory(const Device& device, AddressRange bytes, const DmaBuf& exported) {
    // The order is not relaxed, since a completion or a fence must push the writes before it into the GPU.
    const unsigned flags = verbs_access(device, kReadSink | kRemoteRead | kRemoteWrite);
    const AddressRange pages = bytes.whole_pages();
    if (exported.file) {
        const std::uint64_t offset = exported.offset - (bytes.begin - pages.begin);
        MemoryRegion region(register_dma_buf(device, pages, exported.file.get(), offset, flags));
        if (region || errno == ENOMEM) return region;
    }
    MemoryRegion region(ibv_reg_mr(device.domain.get(), pages.address(), pages.size(), flags));
    // With no such driver the kernel first checks the locked-memory limit, so its ENOMEM means nothing.
    errno = EFAULT;
    return region;
}

// Only a call that gets as far as the kernel's dma-buf code is refused for its file.
bool takes_dma_bufs(const Device& device) {
    const MemoryRegion none(register_dma_buf(device, {0, page_size()}, -1, 0, 0));
    return errno == EBADF;
}

}  // namespace btl_rdma
