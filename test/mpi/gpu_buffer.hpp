// Buffers in the memory of the stand-in GPUs, which crashes whoever touches it.
#pragma once

#include "test/accelerator/standin.hpp"
#include "test/mpi/window_exercise.hpp"

namespace btl_rdma::test {

inline StandInGpus& gpus() {
    static StandInGpus* const found = find_stand_in_gpus();
    require(found != nullptr, "finding the stand-in GPUs");
    return *found;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): it is not null after `require`
}

// In place of a GPU's number.
constexpr int kHost = -1;

// An allocation on a GPU or on the host.
class Allocated : public Buffer {
  public:
    Allocated(int gpu, std::size_t bytes, StandInGpus::Kind kind = StandInGpus::Kind::kDevice)
        : Buffer{nullptr, nullptr, bytes}, host_(gpu == kHost ? bytes + 1 : 0) {
        const StandInGpus::Memory memory = gpu == kHost ? StandInGpus::Memory{host_.data(), host_.data()}
                                                        : gpus().allocate(gpu, bytes, kind);
        address = memory.address;
        view = memory.view;
    }
    ~Allocated() {
        if (host_.empty()) gpus().free(address);
    }
    Allocated(const Allocated&) = delete;
    Allocated& operator=(const Allocated&) = delete;

  private:
    std::vector<std::byte> host_;
};

// The leader sends so many bytes of its buffer to its partner, which checks them.
inline void pass_on(const Buffer& own, std::size_t size, std::uint64_t seed) {
    fill(own.view, size, job.leads() ? seed : ~seed);
    job.leads() ? send(own.address, size, job.partner()) : receive(own.address, size, job.partner());
    verify(own.view, size, seed);
}

// The GPUs at the two ends of a message.
struct Direction {
    int from;
    int to;

    [[nodiscard]] int own() const { return job.leads() ? from : to; }
};
inline constexpr std::array<Direction, 3> kDirections{{{0, 0}, {kHost, 0}, {0, kHost}}};

// Counts the bytes that this process has had its GPUs copy.
class CopyMeter {
  public:
    [[nodiscard]] std::uint64_t bytes() const { return gpus().copied_bytes - start_; }

  private:
    std::uint64_t start_ = gpus().copied_bytes;
};

}  // namespace btl_rdma::test
