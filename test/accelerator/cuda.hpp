// The part of NVIDIA's driver API that Open MPI and the plugin call, as the stand-in libcuda has it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace btl_rdma::test {

enum CudaResult : int {
    kSuccess = 0,
    kInvalidValue = 1,
    kInvalidContext = 201,
    kNotSupported = 801,
    kUnknown = 999
};
enum PointerAttribute : int {
    kContext = 1,
    kMemoryType = 2,
    kSyncMemops = 6,
    kBufferId = 7,
    kIsManaged = 8,
    kOrdinal = 9
};

struct CudaContext {
    int gpu;
};

#pragma GCC visibility push(default)
extern "C" {
int cuInit(unsigned flags);
int cuDeviceGetCount(int* count);
int cuDeviceGet(int* device, int ordinal);
int cuDeviceGetPCIBusId(char* text, int room, int device);
int cuDeviceGetByPCIBusId(int* device, const char* text);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuDeviceCanAccessPeer(int* can, int device, int peer);
int cuDevicePrimaryCtxRetain(CudaContext** context, int device);
int cuCtxGetCurrent(CudaContext** context);
int cuCtxSetCurrent(CudaContext* context);
int cuCtxPushCurrent_v2(CudaContext* context);
int cuCtxPopCurrent_v2(CudaContext** context);
int cuCtxGetDevice(int* device);
int cuStreamCreate(void** stream, unsigned flags);
int cuStreamDestroy_v2(void* stream);
int cuStreamSynchronize(void* stream);
int cuEventCreate(void** event, unsigned flags);
int cuEventDestroy_v2(void* event);
int cuEventRecord(void* event, void* stream);
int cuEventQuery(void* event);
int cuMemAlloc_v2(std::uintptr_t* address, std::size_t size);
int cuMemFree_v2(std::uintptr_t address);
int cuMemGetAddressRange_v2(std::uintptr_t* base, std::size_t* size, std::uintptr_t address);
int cuMemHostRegister_v2(void* address, std::size_t size, unsigned flags);
int cuMemHostUnregister(void* address);
int cuMemcpyAsync(std::uintptr_t to, std::uintptr_t from, std::size_t size, void* stream);
int cuPointerGetAttribute(void* value, int attribute, std::uintptr_t address);
int cuPointerGetAttributes(unsigned count, const int* attributes, void** values, std::uintptr_t address);
int cuPointerSetAttribute(const void* value, int attribute, std::uintptr_t address);
int cuMemGetHandleForAddressRange(void* handle, std::uintptr_t address, std::size_t size, int type,
                                  std::uint64_t flags);
int cuFlushGPUDirectRDMAWrites(int target, int scope);
}
#pragma GCC visibility pop

}  // namespace btl_rdma::test
