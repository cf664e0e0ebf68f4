// Four stand-in GPUs behind the vendors' libraries. The processor faults if it touches their memory, except
// through a second mapping. docs/testing.md lists the quirks that $BTL_RDMA_GPU_QUIRKS can name.
#pragma once

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace btl_rdma::test {

class StandInGpus {
  public:
    static constexpr int kCount = 4;
    static constexpr unsigned kFirstBus = 0xb0;

    enum class Kind : std::uint8_t { kDevice, kManaged, kPooled };
    struct Memory {
        std::byte* address;
        std::byte* view;
    };

    // It takes the lowest address that is free.
    virtual Memory allocate(int gpu, std::size_t size, Kind kind) = 0;
    virtual void free(const void* address) = 0;
    // Each flush of that allocation's GPU copies its bytes to `seen`.
    virtual void watch(const void* address, std::span<std::byte> seen) = 0;
    // What a peer-memory driver does: finds the file that holds those pages, or returns -1.
    virtual int pin_for_peer(std::uintptr_t address, std::size_t size, std::uint64_t& offset) = 0;

    std::atomic<std::uint64_t> copied_bytes{0};
    std::atomic<std::uint64_t> copied_with_locked_pages{
        0};  // the part whose host memory the runtime has locked
    std::atomic<std::uint64_t> flushes{0};
    std::atomic<bool> fails_copies{false};

  protected:
    ~StandInGpus() = default;
};

// Null if the stand-in is not on the path of libraries.
inline StandInGpus* find_stand_in_gpus(int flags = 0) {
    void* const library = dlopen("libcuda.so.1", RTLD_LAZY | flags);
    void* const function = library != nullptr ? dlsym(library, "btl_rdma_stand_in_gpus") : nullptr;
    return function != nullptr ? reinterpret_cast<StandInGpus* (*)()>(function)() : nullptr;
}

// A stand-in dma-buf is the file of a whole allocation, whose position marks where the exported part begins.
inline std::uint64_t start_of_dma_buf(int file) {
    struct stat status {};
    const off_t position = lseek(file, 0, SEEK_CUR);
    return fstat(file, &status) == 0 && position < status.st_size ? position : 0;
}

}  // namespace btl_rdma::test
