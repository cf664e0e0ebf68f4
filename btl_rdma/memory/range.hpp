#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace btl_rdma {

inline std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

// The addresses from `begin` up to, but not including, `end`.
struct AddressRange {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;

    // The range of a buffer, cut off at the end of the address space.
    static AddressRange of(const void* address, std::size_t size) {
        const auto begin = reinterpret_cast<std::uintptr_t>(address);
        return {begin, begin + size < begin ? UINTPTR_MAX : begin + size};
    }
    static constexpr AddressRange everything() { return {0, UINTPTR_MAX}; }

    [[nodiscard]] void* address() const { return reinterpret_cast<void*>(begin); }
    [[nodiscard]] std::size_t size() const { return end - begin; }
    [[nodiscard]] bool contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }
    [[nodiscard]] bool overlaps(AddressRange other) const { return begin < other.end && other.begin < end; }
    [[nodiscard]] AddressRange whole_pages() const {
        const std::uintptr_t mask = page_size() - 1;
        return {begin & ~mask, end > UINTPTR_MAX - mask ? UINTPTR_MAX : (end + mask) & ~mask};
    }
    bool operator==(const AddressRange&) const = default;
};

}  // namespace btl_rdma
