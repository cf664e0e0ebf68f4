#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>

namespace btl_rdma {

// An integer as it crosses hosts: little-endian and unaligned, so structs of these have no padding.
template <std::unsigned_integral T>
class LittleEndian {
  public:
    LittleEndian() = default;
    LittleEndian(T value) {  // NOLINT(google-explicit-constructor): it stands in for T
        value = swap_if_needed(value);
        std::memcpy(bytes_.data(), &value, sizeof value);
    }
    operator T() const {  // NOLINT(google-explicit-constructor)
        T value;
        std::memcpy(&value, bytes_.data(), sizeof value);
        return swap_if_needed(value);
    }

  private:
    static T swap_if_needed(T value) {
        if constexpr (std::endian::native == std::endian::little) return value;
        return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
    }

    std::array<std::uint8_t, sizeof(T)> bytes_;
};

using Le16 = LittleEndian<std::uint16_t>;
using Le32 = LittleEndian<std::uint32_t>;
using Le64 = LittleEndian<std::uint64_t>;

}  // namespace btl_rdma
