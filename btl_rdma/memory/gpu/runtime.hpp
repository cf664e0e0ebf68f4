// What Open MPI's accelerator interface lacks, from the GPU vendor's own library. That is loaded at run time,
// and each vendor's file declares the little that it uses, so the build needs no GPU toolkit.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <memory>
#include <string>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

struct DmaBuf {
    UniqueFd file;             // none if the memory cannot be exported
    std::uint64_t offset = 0;  // in that file, of the first byte that was asked for
};

// Callable from any thread. The base class stands for a vendor of which nothing more is known, or whose
// library is missing.
class GpuRuntime {
  public:
    virtual ~GpuRuntime() = default;

    // Whether that allocation keeps its pages until it is freed, and an adapter may be given them.
    [[nodiscard]] virtual bool allows_rdma(const void* /*address*/) const { return true; }
    // `bytes` lie in one allocation, and the export also covers the rest of their pages.
    [[nodiscard]] virtual DmaBuf export_dma_buf(AddressRange /*bytes*/) const { return {}; }
    // Whether `export_dma_buf` can work on that GPU. It allocates nothing there.
    [[nodiscard]] virtual bool exports_dma_bufs(const std::string& /*pci_address*/) const { return false; }

    // Whether what an adapter has written can still be on its way into that GPU after the completion.
    [[nodiscard]] virtual bool needs_flush(int /*gpu*/) const { return false; }
    // Waits for such writes to the GPU that holds the address. False if the runtime fails.
    [[nodiscard]] virtual bool flush(const void* /*address*/) const { return true; }
};

// `component` is the name of Open MPI's accelerator component. The result is never null.
std::unique_ptr<GpuRuntime> load_gpu_runtime(const std::string& component);

// For the vendors' files. Each returns null if its library is missing.
std::unique_ptr<GpuRuntime> load_cuda();
std::unique_ptr<GpuRuntime> load_rocm();
std::unique_ptr<GpuRuntime> load_level_zero();

// A vendor's library. It is never closed, since such libraries start threads.
class VendorLibrary {
  public:
    explicit VendorLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY)) {}
    explicit operator bool() const { return handle_ != nullptr; }

    // A function that returns 0 for success, as those of all three vendors do.
    template <class... Arguments>
    class Function {
      public:
        Function(const VendorLibrary& library, const char* name)
            : address_(reinterpret_cast<int (*)(Arguments...)>(dlsym(library.handle_, name))) {}
        [[nodiscard]] bool exists() const { return address_ != nullptr; }
        // False if the call fails, or the library is too old to have the function.
        bool operator()(Arguments... arguments) const { return exists() && address_(arguments...) == 0; }

      private:
        int (*address_)(Arguments...);
    };

  private:
    void* handle_;
};

}  // namespace btl_rdma
