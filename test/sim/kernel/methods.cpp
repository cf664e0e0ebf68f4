// The one method of the uverbs ioctl() interface that has no command of write(): registering a dma-buf.
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "test/sim/core/gpu_memory.hpp"
#include "test/sim/host/host.hpp"
#include "test/sim/kernel/command.hpp"

namespace btl_rdma::sim {
namespace {

// A value of up to 8 bytes lies in the attribute itself, and an output's address likewise.
auto& attribute(ib_uverbs_ioctl_hdr& header, uint16_t id) {
    const std::span all(&header.attrs[0], header.num_attrs);
    const auto found = std::ranges::find(all, id, &ib_uverbs_attr::attr_id);
    if (found == all.end()) die("a dma-buf's registration lacks attribute %u", id);
    return found->data;
}

int register_dma_buf(Device& device, ib_uverbs_ioctl_hdr& header) {
    const auto value = [&](uint16_t id) -> uint64_t { return attribute(header, id); };
    Region region{value(UVERBS_ATTR_REG_DMABUF_MR_OFFSET), value(UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
                  value(UVERBS_ATTR_REG_DMABUF_MR_IOVA),
                  static_cast<unsigned>(value(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS))};
    if (const int error = attach_dma_buf(static_cast<int>(value(UVERBS_ATTR_REG_DMABUF_MR_FD)), region))
        return error;
    const Guard guard;
    Object* pd = find_object(Kind::kPd, 0, value(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE));
    Mr* mr = nullptr;
    if (const int error = pd ? make_mr(device, *pd, region, mr) : EINVAL) return error;
    attribute(header, UVERBS_ATTR_REG_DMABUF_MR_HANDLE) = mr->number;
    *reinterpret_cast<uint32_t*>(value(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY)) = local_key(mr->number);
    *reinterpret_cast<uint32_t*>(value(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY)) = remote_key(mr->number);
    return 0;
}

}  // namespace

// Any other method gets ENOTTY, so libibverbs sends all its commands by write().
int run_verbs_method(int fd, void* argument) {
    const DeviceFile* file = device_file(fd);
    auto& header = *static_cast<ib_uverbs_ioctl_hdr*>(argument);
    if (!file || header.object_id != UVERBS_OBJECT_MR || header.method_id != UVERBS_METHOD_REG_DMABUF_MR)
        return ENOTTY;
    return file->device->removed ? EIO : register_dma_buf(*file->device, header);
}

}  // namespace btl_rdma::sim
