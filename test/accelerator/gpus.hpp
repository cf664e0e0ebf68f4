// The stand-in GPUs as the vendors' interfaces see them.
#pragma once

#include <map>
#include <mutex>
#include <string_view>

#include "test/accelerator/standin.hpp"

namespace btl_rdma::test {

bool has_quirk(std::string_view name);
// For a call that a real driver would accept, and that could then give a wrong byte.
[[noreturn]] void complain(const char* what);

struct Allocation {
    int gpu;
    StandInGpus::Kind kind;
    std::uint64_t identity;
    std::uintptr_t first_page, end_of_pages;
    std::uintptr_t begin, end;
    int file;
    std::byte* pages;  // the second mapping
    bool syncs_memory_operations = false;
    std::span<std::byte> seen{};

    [[nodiscard]] std::byte* view_of(std::uintptr_t address) const { return pages + (address - first_page); }
    // Whether an adapter may have these bytes, which must lie within its pages.
    [[nodiscard]] bool can_be_pinned(std::uintptr_t address, std::size_t size) const;
    // A new descriptor for `start_of_dma_buf`, or -1.
    [[nodiscard]] int export_from(std::uintptr_t page) const;
};

class Gpus final : public StandInGpus {
  public:
    Memory allocate(int gpu, std::size_t size, Kind kind) override;
    void free(const void* address) override;
    void watch(const void* address, std::span<std::byte> seen) override;
    int pin_for_peer(std::uintptr_t address, std::size_t size, std::uint64_t& offset) override;

    // Null unless the address lies within an allocation's pages.
    Allocation* find(std::uintptr_t address);
    bool copy(std::uintptr_t to, std::uintptr_t from, std::size_t size);
    void flush(int gpu);
    bool lock_pages(std::uintptr_t address, std::size_t size);
    bool unlock_pages(std::uintptr_t address);

  private:
    bool is_locked(std::uintptr_t address);

    std::recursive_mutex mutex_;
    std::uintptr_t arena_ = 0;
    std::uint64_t last_identity_ = 0;
    std::map<std::uintptr_t, Allocation> allocations_;  // by the end of their pages
    std::map<std::uintptr_t, std::uintptr_t> locked_;
};

Gpus& gpus();

}  // namespace btl_rdma::test
