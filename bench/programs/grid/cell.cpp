#include "bench/programs/grid/cell.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <string_view>

#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {
namespace {

// In the order of Pattern.
constexpr auto kPatternNames = std::to_array<std::string_view>(
    {"blocking", "nonblocking", "unexpected", "wildcard", "halo", "idle", "rendezvous", "posted_distinct",
     "posted_alike", "unexpected_distinct", "unexpected_alike"});
constexpr unsigned kStarts = 1021;

// Payloads are cut from one table, since to compute each would be slow under callgrind.
constexpr auto kNoise = [] {
    std::array<unsigned char, kLargestSize + kStarts> noise{};
    std::uint32_t state = 1;
    for (unsigned char& byte : noise) {
        state = state * 1664525 + 1013904223;
        byte = static_cast<unsigned char>(state >> 24);
    }
    return noise;
}();

const unsigned char* expected(int neighbour, Payload::Way way, unsigned number) {
    return &kNoise.at((number + 131 * neighbour + (way == Payload::Way::kBack ? 67 : 0)) % kStarts);
}

}  // namespace

std::string Cell::name() const {
    return std::string(kPatternNames.at(static_cast<std::size_t>(pattern))) + "-" + std::to_string(size);
}

Cell parse_cell(const std::string& line) {
    std::istringstream words(line);
    std::string pattern;
    Cell cell;
    words >> pattern >> cell.size >> cell.rounds;
    const auto index = std::ranges::find(kPatternNames, pattern) - kPatternNames.begin();
    require(words && index < std::ssize(kPatternNames), "a cell is PATTERN SIZE ROUNDS");
    require(cell.size >= 0 && cell.size <= kLargestSize && cell.rounds > 0,
            "a cell has a size of up to 16,384, and at least one round");
    cell.pattern = static_cast<Pattern>(index);
    return cell;
}

void Payload::fill(int size, int neighbour, Way way, unsigned number) {
    std::memcpy(bytes_.data(), expected(neighbour, way, number), size);
}

void Payload::check(int size, int neighbour, Way way, unsigned number) const {
    require(std::memcmp(bytes_.data(), expected(neighbour, way, number), size) == 0, "a wrong byte arrived");
}

}  // namespace btl_rdma::bench
