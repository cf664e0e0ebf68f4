#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

// A mapping of its own, kept from merging with neighbours by a read-only page on each side.
class MappedBuffer {
  public:
    explicit MappedBuffer(std::size_t pages)
        : size_(pages * page_size()),
          start_(
              static_cast<std::byte*>(mmap(nullptr, size_ + 2 * page_size(), PROT_READ, kPrivate, -1, 0))) {
        mprotect(page(0), size_, kWritable);
    }
    ~MappedBuffer() { munmap(start_, size_ + 2 * page_size()); }
    MappedBuffer(const MappedBuffer&) = delete;
    MappedBuffer& operator=(const MappedBuffer&) = delete;

    [[nodiscard]] std::byte* page(std::size_t index) const { return start_ + (index + 1) * page_size(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] AddressRange range() const { return AddressRange::of(page(0), size_); }

    static constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
    static constexpr int kWritable = PROT_READ | PROT_WRITE;

  private:
    std::size_t size_;
    std::byte* start_;
};

}  // namespace btl_rdma
