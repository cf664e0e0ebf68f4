#include "tools/common/page/time_line.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::tools::page {
namespace {

using namespace std::chrono_literals;
using std::to_string;

constexpr int kWidth = 1150;
constexpr int kLanePixels = 22;
constexpr int kNarrowestSpan = 3;
constexpr std::size_t kLabelLetters = 44;

std::string formatted(Time time, const char* format) {
    const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
    std::tm parts{};
    gmtime_r(&seconds, &parts);
    std::array<char, 64> text{};
    return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

struct Axis {
    Time begin;
    Time end;
    int left = 0;

    [[nodiscard]] int x(Time time) const {
        const double part = std::chrono::duration<double>(time - begin) / (end - begin);
        return left + static_cast<int>(part * (kWidth - 40 - left));
    }
};

Html drawn_axis(const Axis& axis, int height) {
    constexpr auto kSteps = std::to_array<std::chrono::milliseconds>(
        {1s, 2s, 5s, 10s, 30s, 1min, 2min, 5min, 10min, 30min, 1h, 2h, 6h, 12h, 24h});
    const auto shortest = (axis.end - axis.begin) / 8;
    const auto* const found = std::ranges::lower_bound(kSteps, shortest);
    const std::chrono::milliseconds step =
        found != kSteps.end() ? *found : std::chrono::ceil<std::chrono::days>(shortest);
    const char* format = step < 1min ? "%H:%M:%S" : step < 6h ? "%H:%M" : "%b %d %H:%M";
    Html drawn;
    for (Time tick((axis.begin.time_since_epoch() + step - 1ms) / step * step); tick <= axis.end;
         tick += step) {
        const std::string x = to_string(axis.x(tick));
        drawn += element("line", {{"class", "rule"}, {"x1", x}, {"x2", x}, {"y2", to_string(height + 4)}});
        drawn += element("text", {{"x", x}, {"y", to_string(height + 18)}, {"text-anchor", "middle"}},
                         formatted(tick, format));
    }
    return drawn + element("text", {{"x", to_string(axis.left)}, {"y", to_string(height + 38)}},
                           "Times are in UTC, from " + date_and_time(axis.begin) + " to " +
                               date_and_time(axis.end) + ".");
}

Html drawn_lane(Lane& lane, const Axis& axis, int top) {
    Html drawn = element(
        "text", {{"x", to_string(axis.left - 10)}, {"y", to_string(top + 15)}, {"text-anchor", "end"}},
        element("title", {}, lane.label) + readable(lane.label, kLabelLetters));
    std::ranges::stable_sort(lane.spans, {}, &Span::begin);
    for (auto first = lane.spans.begin(), next = first; first != lane.spans.end(); first = next) {
        const int left = axis.x(first->begin);
        int right = left + kNarrowestSpan;
        for (; next != lane.spans.end() && axis.x(next->begin) <= right && next->is_open == first->is_open;
             ++next)
            right = std::max(right, axis.x(next->end));
        const auto more = next - first - 1;
        drawn +=
            element("rect",
                    {{"class", first->is_open ? "span open" : "span"},
                     {"x", to_string(left)},
                     {"y", to_string(top + 4)},
                     {"width", to_string(right - left)},
                     {"height", to_string(kLanePixels - 8)}},
                    element("title", {},
                            more == 0 ? first->text : first->text + " (and " + to_string(more) + " more)"));
    }
    return drawn;
}

}  // namespace

std::string date_and_time(Time time) { return formatted(time, "%Y-%m-%d %H:%M:%S"); }

Html time_line(std::vector<Lane> lanes, Time begin, Time end) {
    std::size_t letters = 4;
    for (const Lane& lane : lanes) {
        letters = std::max(letters, std::min(lane.label.size(), kLabelLetters + 3));
        for (const Span& span : lane.spans) {
            begin = std::min(begin, span.begin);
            end = std::max({end, span.begin, span.end});
        }
    }
    const Axis axis{begin, std::max(end, begin + 1s), static_cast<int>(letters) * 7 + 20};
    const int height = static_cast<int>(lanes.size()) * kLanePixels;
    Html drawn = element("rect", {{"class", "ground"},
                                  {"x", to_string(axis.left)},
                                  {"width", to_string(axis.x(axis.end) - axis.left + kNarrowestSpan)},
                                  {"height", to_string(height)}});
    drawn += drawn_axis(axis, height);
    for (std::size_t i = 0; i < lanes.size(); ++i)
        drawn += drawn_lane(lanes[i], axis, static_cast<int>(i) * kLanePixels);
    return element("svg",
                   {{"class", "time-line"},
                    {"width", to_string(kWidth)},
                    {"viewBox", "0 0 " + to_string(kWidth) + " " + to_string(height + 44)},
                    {"role", "img"},
                    {"aria-label", "Time line"}},
                   drawn);
}

}  // namespace btl_rdma::tools::page
