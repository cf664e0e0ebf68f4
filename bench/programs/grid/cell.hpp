// One cell of the grid, and the payloads of its messages.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace btl_rdma::bench {

enum class Pattern : std::uint8_t {
    kBlocking,
    kNonBlocking,
    kUnexpected,
    kWildcard,
    kHalo,
    kIdle,
    kRendezvous,  // its size is in KiB
    // The size of these is the number of other receives or messages, with a tag each or with one for all.
    kPostedDistinct,
    kPostedAlike,
    kUnexpectedDistinct,
    kUnexpectedAlike,
};

constexpr int kLargestSize = 16384;
constexpr int kTag = 1;

struct Cell {
    Pattern pattern = Pattern::kIdle;
    int size = 0;
    int rounds = 0;

    [[nodiscard]] std::string name() const;
    [[nodiscard]] bool uses_requests() const {
        return pattern == Pattern::kNonBlocking || pattern == Pattern::kHalo;
    }
    [[nodiscard]] bool has_backlog() const { return pattern >= Pattern::kPostedDistinct; }
    // These come before the rounds that are measured.
    [[nodiscard]] int warm_up_rounds() const { return (rounds + 7) / 8; }
};

// From "PATTERN SIZE ROUNDS".
Cell parse_cell(const std::string& line);

// Its bytes depend on the neighbour, the direction and the message's number, so a stale one fails the check.
class alignas(64) Payload {
  public:
    enum class Way : std::uint8_t { kOut, kBack };

    [[nodiscard]] void* data() { return bytes_.data(); }
    void fill(int size, int neighbour, Way way, unsigned number);
    void check(int size, int neighbour, Way way, unsigned number) const;

  private:
    std::array<unsigned char, kLargestSize> bytes_{};
};

}  // namespace btl_rdma::bench
