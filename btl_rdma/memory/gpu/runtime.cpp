#include "btl_rdma/memory/gpu/runtime.hpp"

namespace btl_rdma {

std::unique_ptr<GpuRuntime> load_gpu_runtime(const std::string& component) {
    std::unique_ptr<GpuRuntime> runtime = component == "cuda"   ? load_cuda()
                                          : component == "rocm" ? load_rocm()
                                          : component == "ze"   ? load_level_zero()
                                                                : nullptr;
    return runtime ? std::move(runtime) : std::make_unique<GpuRuntime>();
}

}  // namespace btl_rdma
