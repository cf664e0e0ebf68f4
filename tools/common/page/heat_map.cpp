#include "tools/common/page/heat_map.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::tools::page {
namespace {

using std::to_string;

constexpr std::size_t kMostInTable = 12;
constexpr std::size_t kShades = 8;
constexpr std::size_t kLabelLetters = 20;
constexpr std::size_t kLabelPixels = 16;  // the height of a label
constexpr std::size_t kLetterPixels = 8;
// More crosses than this would hide the cells, and make the page large.
constexpr std::size_t kMostCrosses = 4096;

// Names the cell under the pointer. The drawing itself needs no script.
constexpr Literal kReadout = R"(<script>{
const map = document.currentScript.parentNode, cells = map.querySelector('.cells');
const names = map.querySelectorAll('li'), readout = map.querySelector('.readout');
cells.onpointermove = event => {
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(cells.getScreenCTM().inverse());
  const from = names[Math.floor(at.y)], to = names[Math.floor(at.x)];
  if (from && to) readout.textContent = `From ${from.textContent} to ${to.textContent}: ${event.target.dataset.value}`;
};
}</script>)";

std::string class_of(std::size_t shade) { return shade == kShades ? "marked" : "s" + to_string(shade); }

}  // namespace

// The steps are equal from zero up, so that values that are nearly the same look it. Where the values span
// orders of magnitude, each step is the same factor instead.
class HeatMap::Shades {
  public:
    explicit Shades(const HeatMap& map) : options_(map.options_) {
        double least = std::numeric_limits<double>::max();
        double most = 0;
        for (const Cell& cell : map.cells_) {
            if (cell.value.value_or(0) > 0) least = std::min(least, cell.value.value_or(0));
            most = std::max(most, cell.value.value_or(0));
        }
        for (std::size_t i = 0; i < kShades; ++i) {
            const double part = static_cast<double>(i + 1) / kShades;
            limits_[i] = most > 32 * least ? least * std::pow(most / least, part) : most * part;
        }
        limits_.back() = most;
    }

    // kShades stands for a marked cell.
    [[nodiscard]] std::optional<std::size_t> of(const Cell& cell) const {
        if (cell.is_marked) return kShades;
        if (!cell.value) return std::nullopt;
        return std::lower_bound(limits_.begin(), limits_.end() - 1, *cell.value) - limits_.begin();
    }

    [[nodiscard]] std::string meaning(std::size_t shade) const {
        if (shade == kShades) return options_.mark;
        return (shade == 0 ? "up" : options_.format(limits_[shade - 1])) + " to " +
               options_.format(limits_[shade]);
    }

  private:
    const Options& options_;
    std::array<double, kShades> limits_{};
};

HeatMap::HeatMap(const std::vector<std::string>& hosts, Options options)
    : options_(std::move(options)),
      hosts_per_row_(std::max<std::size_t>(1, (hosts.size() + kMostRows - 1) / kMostRows)) {
    for (std::size_t first = 0; first < hosts.size(); first += hosts_per_row_) {
        const std::size_t last = std::min(first + hosts_per_row_, hosts.size()) - 1;
        labels_.push_back(first == last ? hosts[first] : hosts[first] + " … " + hosts[last]);
    }
    cells_.resize(labels_.size() * labels_.size());
}

HeatMap::Cell& HeatMap::cell_of(std::size_t from, std::size_t to) {
    return cells_.at(from / hosts_per_row_ * labels_.size() + to / hosts_per_row_);
}

const HeatMap::Cell& HeatMap::at(std::size_t row, std::size_t column) const {
    return cells_[row * labels_.size() + column];
}

void HeatMap::add(std::size_t from, std::size_t to, double value) {
    std::optional<double>& held = cell_of(from, to).value;
    if (!held) {
        held = value;
    } else if (options_.merge == Merge::kSum) {
        *held += value;
    } else {
        held = options_.merge == Merge::kLeast ? std::min(*held, value) : std::max(*held, value);
    }
}

void HeatMap::mark(std::size_t from, std::size_t to) { cell_of(from, to).is_marked = true; }

Html HeatMap::html() const {
    const Shades shades(*this);
    return labels_.size() <= kMostInTable ? as_table(shades) : as_drawing(shades);
}

Html HeatMap::as_table(const Shades& shades) const {
    const auto heading = [](const std::string& label) {
        return element("th", {{"title", label}}, readable(label, 2 * kLabelLetters));
    };
    Html head = element("th", {{"class", "note"}}, "from ↓ to →");
    Html rows;
    for (std::size_t row = 0; row < labels_.size(); ++row) {
        head += heading(labels_[row]);
        Html cells = heading(labels_[row]);
        for (std::size_t column = 0; column < labels_.size(); ++column) {
            const Cell& cell = at(row, column);
            const std::optional<std::size_t> shade = shades.of(cell);
            const std::string value = cell.value       ? options_.format(*cell.value)
                                      : cell.is_marked ? options_.mark
                                                       : "–";
            cells += element("td", {{"class", shade ? class_of(*shade) : ""}},
                             cell.is_marked ? "× " + value : value);
        }
        rows += element("tr", {}, cells);
    }
    return element("div", {{"class", "wide"}},
                   element("table", {{"class", "heat"}}, element("tr", {}, head) + rows));
}

// Each shade is one path, with a stroke for each run of cells, at a few bytes each.
Html HeatMap::drawn_cells(const Shades& shades) const {
    const std::size_t side = labels_.size();
    std::array<std::string, kShades + 1> paths;
    for (std::size_t row = 0; row < side; ++row) {
        std::array<std::size_t, kShades + 1> pens{};  // where each shade's last stroke in this row ended
        for (std::size_t begin = 0, end = 0; begin < side; begin = end) {
            const std::optional<std::size_t> shade = shades.of(at(row, begin));
            while (end < side && shades.of(at(row, end)) == shade) ++end;
            if (!shade) continue;
            std::string& path = paths[*shade];
            if (pens[*shade] == 0) path.append("M0 ").append(to_string(row)).append(".5");
            path.append("m")
                .append(to_string(begin - pens[*shade]))
                .append(" 0h")
                .append(to_string(end - begin));
            pens[*shade] = end;
        }
    }
    Html drawn = element("rect", {{"class", "ground"},
                                  {"width", to_string(side)},
                                  {"height", to_string(side)},
                                  {"data-value", "nothing"}});
    for (std::size_t shade = 0; shade < paths.size(); ++shade) {
        if (paths[shade].empty()) continue;
        drawn += element(
            "path", {{"class", class_of(shade)}, {"data-value", shades.meaning(shade)}, {"d", paths[shade]}});
    }
    return drawn;
}

// A cross is larger than its cell, so that one cell among 250,000 can be seen, also without colour.
Html HeatMap::drawn_marks(std::size_t pixels) const {
    const auto marks = static_cast<std::size_t>(std::ranges::count(cells_, true, &Cell::is_marked));
    if (marks == 0 || marks > kMostCrosses) return {};
    const std::size_t arm = std::max<std::size_t>(1, 5 / pixels);
    const std::string one = to_string(arm);
    const std::string two = to_string(2 * arm);
    const std::string cross =
        ".5m-" + one + "-" + one + "l" + two + " " + two + "m0-" + two + "l-" + two + " " + two;
    std::string path;
    for (std::size_t i = 0; i < cells_.size(); ++i) {
        if (!cells_[i].is_marked) continue;
        path.append("M").append(to_string(i % labels_.size())).append(".5 ");
        path.append(to_string(i / labels_.size())).append(cross);
    }
    return element("g", {{"class", "marked"}}, element("path", {{"class", "cross"}, {"d", path}}));
}

Html HeatMap::as_drawing(const Shades& shades) const {
    const std::size_t side = labels_.size();
    const std::size_t pixels = std::clamp<std::size_t>(800 / side, 2, 24);
    std::size_t letters = 0;
    Html names;
    for (const std::string& label : labels_) {
        letters = std::max(letters, std::min(label.size(), kLabelLetters + 3));
        names += element("li", {}, label);
    }
    Html drawn;
    for (std::size_t i = 0; i < side; i += (kLabelPixels + pixels - 1) / pixels) {
        const std::string middle = to_string(i * pixels + pixels / 2 + 4);
        const std::string label = readable(labels_[i], kLabelLetters);
        drawn += element("text", {{"x", "-6"}, {"y", middle}, {"text-anchor", "end"}}, label);
        drawn += element("text", {{"x", "6"}, {"y", middle}, {"transform", "rotate(-90)"}}, label);
    }
    drawn += element("g", {{"class", "cells"}, {"transform", "scale(" + to_string(pixels) + ")"}},
                     drawn_cells(shades) + drawn_marks(pixels));
    const std::size_t margin = letters * kLetterPixels + 8;
    const std::string size = to_string(margin + side * pixels + 8);
    const std::string box = "-" + to_string(margin) + " -" + to_string(margin) + " " + size + " " + size;

    const bool has_marks = std::ranges::any_of(cells_, &Cell::is_marked);
    Html legend;
    for (std::size_t shade = 0; shade < kShades + (has_marks ? 1 : 0); ++shade)
        legend += element("span", {}, element("i", {{"class", class_of(shade)}}) + shades.meaning(shade));
    std::string hint = "Rows send and columns receive. Point at a cell to see its hosts.";
    if (hosts_per_row_ > 1)
        hint += " Each row and each column stands for " + to_string(hosts_per_row_) + " hosts.";
    return element(
        "div", {{"class", "map"}},
        element("div", {{"class", "legend"}}, legend) + element("p", {{"class", "readout note"}}, hint) +
            element("svg", {{"width", size}, {"viewBox", box}, {"role", "img"}, {"aria-label", "Heat map"}},
                    drawn) +
            element("ul", {{"hidden", ""}}, names) + Html::verbatim(kReadout));
}

}  // namespace btl_rdma::tools::page
