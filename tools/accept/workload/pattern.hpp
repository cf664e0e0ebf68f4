// Payloads whose bytes depend on a seed and on their position.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace btl_rdma::workload {

inline constexpr std::size_t kWord = sizeof(std::uint64_t);
inline constexpr std::uint64_t kWordStep = 0x9E3779B97F4A7C15;

inline std::uint64_t first_word(std::uint64_t seed) {
    const std::uint64_t mixed = (seed + 1) * 0xBF58476D1CE4E5B9;
    return (mixed ^ (mixed >> 31)) * 0x94D049BB133111EB;
}

inline void fill(std::span<std::byte> data, std::uint64_t seed) {
    std::uint64_t word = first_word(seed);
    std::size_t at = 0;
    for (; at + kWord <= data.size(); at += kWord, word += kWordStep) std::memcpy(&data[at], &word, kWord);
    if (at < data.size()) std::memcpy(&data[at], &word, data.size() - at);
}

// Returns the size if every byte is right.
inline std::size_t first_wrong_byte(std::span<const std::byte> data, std::uint64_t seed) {
    std::uint64_t word = first_word(seed);
    std::size_t at = 0;
    for (; at + kWord <= data.size() && std::memcmp(&data[at], &word, kWord) == 0; at += kWord)
        word += kWordStep;
    for (const std::byte expected : std::as_bytes(std::span(&word, 1))) {
        if (at == data.size() || data[at] != expected) break;
        ++at;
    }
    return at;
}

}  // namespace btl_rdma::workload
