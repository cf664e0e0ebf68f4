// Written from the descriptions in cuda.h. Copies end at once, so streams and events hold nothing.
#include "test/accelerator/cuda.hpp"

#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "test/accelerator/gpus.hpp"

namespace btl_rdma::test {
namespace {

std::array<CudaContext, StandInGpus::kCount> contexts{{{0}, {1}, {2}, {3}}};
thread_local std::array<CudaContext*, 8> stack{};
thread_local std::size_t depth = 0;

CudaContext*& current() { return stack.at(depth); }
int with_context() { return current() != nullptr ? kSuccess : kInvalidContext; }
bool is_device(int device) { return device >= 0 && device < StandInGpus::kCount; }

template <class Value>
int give(void* to, const Value& value) {
    std::memcpy(to, &value, sizeof(Value));  // NOLINT(bugprone-sizeof-expression): some values are pointers
    return kSuccess;
}

// Unlike `Gpus::find`, not in the rest of its pages.
Allocation* holding(std::uintptr_t address) {
    Allocation* const allocation = gpus().find(address);
    return allocation != nullptr && allocation->begin <= address && address < allocation->end ? allocation
                                                                                              : nullptr;
}

// Memory that the driver does not know has 0 for everything.
int describe(const Allocation* allocation, int attribute, void* value) {
    const Allocation none{};
    const Allocation& known = allocation != nullptr ? *allocation : none;
    const bool has_context = allocation != nullptr && known.kind != StandInGpus::Kind::kPooled;
    switch (attribute) {
        case kContext:
            return give(value, has_context ? &contexts.at(known.gpu) : nullptr);
        case kMemoryType:
            return give(value, allocation != nullptr ? 2 : 0);
        case kBufferId:
            return give(value, known.identity);
        case kIsManaged:
            return give(value, known.kind == StandInGpus::Kind::kManaged ? 1 : 0);
        case kOrdinal:
            return give(value, known.gpu);
        default:
            return kInvalidValue;
    }
}

}  // namespace

int cuInit(unsigned /*flags*/) { return kSuccess; }
int cuDeviceGetCount(int* count) { return give(count, StandInGpus::kCount); }
int cuDeviceGet(int* device, int ordinal) {
    return is_device(ordinal) ? give(device, ordinal) : kInvalidValue;
}
int cuDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) { return give(can, 0); }

int cuDeviceGetPCIBusId(char* text, int room, int device) {
    std::snprintf(text, room, "0000:%02X:00.0", StandInGpus::kFirstBus + device);
    return is_device(device) ? kSuccess : kInvalidValue;
}

int cuDeviceGetByPCIBusId(int* device, const char* text) {
    return cuDeviceGet(device, static_cast<int>(std::strtol(text + 5, nullptr, 16) - StandInGpus::kFirstBus));
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
    constexpr int kFlushOptions = 117, kWritesOrdering = 118, kHasDmaBuf = 124;
    if (attribute == kFlushOptions) return give(value, 1);
    if (attribute == kWritesOrdering) return give(value, has_quirk("unordered") ? 0 : 100);
    return attribute == kHasDmaBuf ? give(value, has_quirk("no-dma-buf") ? 0 : 1) : kInvalidValue;
}

int cuDevicePrimaryCtxRetain(CudaContext** context, int device) {
    return give(context, &contexts.at(device));
}
int cuCtxGetCurrent(CudaContext** context) { return give(context, current()); }
int cuCtxSetCurrent(CudaContext* context) { return give(&current(), context); }
int cuCtxGetDevice(int* device) {
    return current() != nullptr ? give(device, current()->gpu) : kInvalidContext;
}

int cuCtxPushCurrent_v2(CudaContext* context) {
    return context != nullptr ? give(&stack.at(++depth), context) : kInvalidValue;
}

int cuCtxPopCurrent_v2(CudaContext** context) {
    return depth > 0 ? give(context, stack.at(depth--)) : kInvalidContext;
}

int cuStreamCreate(void** stream, unsigned /*flags*/) { return give(stream, &contexts) + with_context(); }
int cuStreamDestroy_v2(void* /*stream*/) { return kSuccess; }
int cuStreamSynchronize(void* /*stream*/) { return kSuccess; }
int cuEventCreate(void** event, unsigned /*flags*/) { return give(event, &contexts) + with_context(); }
int cuEventDestroy_v2(void* /*event*/) { return kSuccess; }
int cuEventRecord(void* /*event*/, void* /*stream*/) { return kSuccess; }
int cuEventQuery(void* /*event*/) { return kSuccess; }

int cuMemAlloc_v2(std::uintptr_t* address, std::size_t size) {
    if (current() == nullptr) return kInvalidContext;
    return give(address, gpus().allocate(current()->gpu, size, StandInGpus::Kind::kDevice).address);
}

int cuMemFree_v2(std::uintptr_t address) {
    gpus().free(reinterpret_cast<void*>(address));
    return kSuccess;
}

int cuMemGetAddressRange_v2(std::uintptr_t* base, std::size_t* size, std::uintptr_t address) {
    const Allocation* const allocation = holding(address);
    if (allocation == nullptr) return kInvalidValue;
    return give(base, allocation->begin) + give(size, allocation->end - allocation->begin) + with_context();
}

int cuMemHostRegister_v2(void* address, std::size_t size, unsigned /*flags*/) {
    if (current() == nullptr) return kInvalidContext;
    return gpus().lock_pages(reinterpret_cast<std::uintptr_t>(address), size) ? kSuccess : kInvalidValue;
}

int cuMemHostUnregister(void* address) {
    return gpus().unlock_pages(reinterpret_cast<std::uintptr_t>(address)) ? kSuccess : kInvalidValue;
}

int cuMemcpyAsync(std::uintptr_t to, std::uintptr_t from, std::size_t size, void* /*stream*/) {
    if (current() == nullptr) return kInvalidContext;
    return gpus().copy(to, from, size) ? kSuccess : kUnknown;
}

int cuPointerGetAttribute(void* value, int attribute, std::uintptr_t address) {
    const Allocation* const allocation = holding(address);
    return allocation != nullptr ? describe(allocation, attribute, value) : kInvalidValue;
}

int cuPointerGetAttributes(unsigned count, const int* attributes, void** values, std::uintptr_t address) {
    const Allocation* const allocation = holding(address);
    for (unsigned index = 0; index < count; ++index) {
        if (const int error = describe(allocation, attributes[index], values[index])) return error;
    }
    return kSuccess;
}

int cuPointerSetAttribute(const void* /*value*/, int attribute, std::uintptr_t address) {
    Allocation* const allocation = holding(address);
    if (allocation == nullptr || attribute != kSyncMemops) return kInvalidValue;
    if (allocation->kind == StandInGpus::Kind::kPooled) return kNotSupported;
    return give(&allocation->syncs_memory_operations, true);
}

int cuMemGetHandleForAddressRange(void* handle, std::uintptr_t address, std::size_t size, int type,
                                  std::uint64_t flags) {
    const Allocation* const allocation = gpus().find(address);
    if (allocation == nullptr || (address | size) % getpagesize() != 0 || type != 1 || flags != 0 ||
        !allocation->can_be_pinned(address, size))
        return kInvalidValue;
    if (current() != &contexts.at(allocation->gpu)) return kInvalidContext;
    const int file = allocation->export_from(address);
    return file >= 0 ? give(handle, file) : kNotSupported;
}

int cuFlushGPUDirectRDMAWrites(int target, int scope) {
    if (target != 0 || (scope != 100 && scope != 200)) return kInvalidValue;
    if (current() != nullptr) gpus().flush(current()->gpu);
    return with_context();
}

}  // namespace btl_rdma::test
