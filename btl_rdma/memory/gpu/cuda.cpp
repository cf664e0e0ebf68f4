// NVIDIA's driver API. The numbers are those of the enumerations in cuda.h.
#include "btl_rdma/memory/gpu/runtime.hpp"

namespace btl_rdma {
namespace {

constexpr int kPointerContext = 1;
constexpr int kDeviceFlushOptions = 117, kDeviceWritesOrdering = 118, kDeviceHasDmaBuf = 124;
constexpr int kFlushByHost = 1, kScopeOwner = 100, kTargetCurrentContext = 0, kHandleDmaBuf = 1;

class Cuda final : public GpuRuntime {
  public:
    explicit Cuda(const VendorLibrary& library) : library_(library) {}

    // Memory from a pool or from cuMemMap has no context. Its pages can change under a registration, and it
    // cannot be given the attribute SYNC_MEMOPS, which GPUDirect RDMA asks for.
    [[nodiscard]] bool allows_rdma(const void* address) const override {
        return context_of(address) != nullptr;
    }

    [[nodiscard]] DmaBuf export_dma_buf(AddressRange bytes) const override {
        const AddressRange pages = bytes.whole_pages();
        int file = -1;
        const auto call = [&] { return get_handle_(&file, pages.begin, pages.size(), kHandleDmaBuf, 0); };
        if (!in_context_of(bytes.address(), call)) return {};
        return {UniqueFd(file), bytes.begin - pages.begin};
    }

    [[nodiscard]] bool exports_dma_bufs(const std::string& pci_address) const override {
        int device = 0;
        return get_handle_.exists() && init_(0) && find_device_(&device, pci_address.c_str()) &&
               attribute_of(device, kDeviceHasDmaBuf) != 0;
    }

    // Where the driver offers no flush, it orders the writes when the program next gives the GPU work.
    [[nodiscard]] bool needs_flush(int gpu) const override {
        int device = 0;
        return get_device_(&device, gpu) && attribute_of(device, kDeviceWritesOrdering) < kScopeOwner &&
               (attribute_of(device, kDeviceFlushOptions) & kFlushByHost) != 0;
    }

    [[nodiscard]] bool flush(const void* address) const override {
        return in_context_of(address, [this] { return flush_writes_(kTargetCurrentContext, kScopeOwner); });
    }

  private:
    [[nodiscard]] int attribute_of(int device, int attribute) const {
        int value = 0;
        return get_device_attribute_(&value, attribute, device) ? value : 0;
    }

    [[nodiscard]] void* context_of(const void* address) const {
        void* context = nullptr;
        const auto pointer = reinterpret_cast<std::uintptr_t>(address);
        return get_pointer_attribute_(&context, kPointerContext, pointer) ? context : nullptr;
    }

    // The thread's current context may be another GPU's.
    template <class Call>
    bool in_context_of(const void* address, const Call& call) const {
        void* context = context_of(address);
        if (context == nullptr || !push_context_(context)) return false;
        const bool result = call();
        pop_context_(&context);
        return result;
    }

    template <class... Arguments>
    using Function = VendorLibrary::Function<Arguments...>;

    VendorLibrary library_;
    Function<unsigned> init_{library_, "cuInit"};
    Function<int*, int> get_device_{library_, "cuDeviceGet"};
    Function<int*, const char*> find_device_{library_, "cuDeviceGetByPCIBusId"};
    Function<int*, int, int> get_device_attribute_{library_, "cuDeviceGetAttribute"};
    Function<void*, int, std::uint64_t> get_pointer_attribute_{library_, "cuPointerGetAttribute"};
    Function<void*> push_context_{library_, "cuCtxPushCurrent_v2"};
    Function<void**> pop_context_{library_, "cuCtxPopCurrent_v2"};
    Function<void*, std::uint64_t, std::size_t, int, std::uint64_t> get_handle_{
        library_, "cuMemGetHandleForAddressRange"};
    Function<int, int> flush_writes_{library_, "cuFlushGPUDirectRDMAWrites"};
};

}  // namespace

std::unique_ptr<GpuRuntime> load_cuda() {
    const VendorLibrary library("libcuda.so.1");
    return library ? std::make_unique<Cuda>(library) : nullptr;
}

}  // namespace btl_rdma
