// A value for each pair of hosts. Few hosts get a table with the values in it, and more get a drawing.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/page/html.hpp"

namespace btl_rdma::tools::page {

class HeatMap {
  public:
    // Beyond this many hosts, neighbours share a row and a column, which bounds the size of the page.
    static constexpr std::size_t kMostRows = 512;

    // What a cell shows when it is given several values.
    enum class Merge : std::uint8_t { kSum, kLeast, kMost };

    struct Options {
        std::function<std::string(double)> format;  // a value with its unit
        Merge merge = Merge::kSum;
        std::string mark = "failed";  // what a marked cell means
    };

    HeatMap(const std::vector<std::string>& hosts, Options options);

    // `from` and `to` are indices of hosts, and give the row and the column. A value must not be negative.
    void add(std::size_t from, std::size_t to, double value);
    // Makes the cell stand out with a cross, whatever its value.
    void mark(std::size_t from, std::size_t to);

    [[nodiscard]] Html html() const;

  private:
    struct Cell {
        std::optional<double> value;
        bool is_marked = false;
    };
    class Shades;

    [[nodiscard]] Cell& cell_of(std::size_t from, std::size_t to);
    [[nodiscard]] const Cell& at(std::size_t row, std::size_t column) const;
    [[nodiscard]] Html as_table(const Shades& shades) const;
    [[nodiscard]] Html as_drawing(const Shades& shades) const;
    [[nodiscard]] Html drawn_cells(const Shades& shades) const;
    [[nodiscard]] Html drawn_marks(std::size_t pixels) const;

    Options options_;
    std::size_t hosts_per_row_;
    std::vector<std::string> labels_;
    std::vector<Cell> cells_;
};

}  // namespace btl_rdma::tools::page
