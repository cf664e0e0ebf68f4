#include "btl_rdma/report/wording.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::report {
namespace {

using std::to_string;

constexpr std::string_view kDigits = "0123456789";

// Small numbers get one decimal, unless it is 0.
std::string rounded(double value) {
    const long long tenths = std::llround(value * 10);
    if (tenths >= 1000 || tenths % 10 == 0) return to_string(std::llround(value));
    return to_string(tenths / 10) + "." + to_string(tenths % 10);
}

// A host's name, cut around the last number that stands before its domain.
struct NumberedName {
    std::string prefix;
    std::string digits;
    std::string suffix;
    std::uint64_t number = 0;

    [[nodiscard]] std::string after(std::uint64_t steps) const {
        const std::string next = to_string(number + steps);
        return std::string(digits.size() - std::min(digits.size(), next.size()), '0') + next;
    }
};

std::optional<NumberedName> numbered(const std::string& host) {
    const std::size_t last = host.find_last_of(kDigits, host.find('.'));
    if (last == std::string::npos) return std::nullopt;
    const std::size_t first = host.find_last_not_of(kDigits, last) + 1;
    NumberedName name{host.substr(0, first), host.substr(first, last + 1 - first), host.substr(last + 1)};
    if (std::from_chars(host.data() + first, host.data() + last + 1, name.number).ec != std::errc())
        return std::nullopt;
    return name;
}

}  // namespace

bool NaturalOrder::operator()(const std::string& left, const std::string& right) const {
    const int order = strverscmp(left.c_str(), right.c_str());
    return order != 0 ? order < 0 : left < right;
}

std::string number_text(std::uint64_t number) {
    std::string text = to_string(number);
    for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
    return text;
}

std::string count_text(std::uint64_t count, std::string_view noun) {
    return number_text(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string times_text(std::uint64_t count) { return count == 1 ? "once" : count_text(count, "time"); }

std::string bytes_text(double bytes) {
    constexpr auto kUnits = std::to_array({" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"});
    std::size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
    return rounded(unit == 0 ? std::round(bytes) : bytes) + kUnits[unit];
}

std::string length_text(std::chrono::milliseconds length) {
    const double seconds = std::chrono::duration<double>(length).count();
    if (seconds < 1) return to_string(length.count()) + " ms";
    if (seconds < 120) return rounded(seconds) + " s";
    if (seconds < 7200) return rounded(seconds / 60) + " min";
    return seconds < 2 * 86400 ? rounded(seconds / 3600) + " h" : rounded(seconds / 86400) + " days";
}

std::string rate_text(std::uint64_t megabits_per_second) {
    return rounded(static_cast<double>(megabits_per_second) / 1000) + " Gbit/s";
}

std::string share_text(std::uint64_t part, std::uint64_t whole) {
    if (part == 0 || whole == 0) return "0%";
    const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
    return percent < 0.5 ? "under 1%" : rounded(std::round(std::min(percent, 100.0))) + "%";
}

std::string name_text(std::string_view name) { return name.empty() ? "(unnamed)" : readable(name, 100); }

std::string reason_text(std::string_view reason) {
    if (reason.ends_with('.')) reason.remove_suffix(1);
    return readable(reason, 800);
}

std::string list_text(const std::vector<std::string>& items, std::uint64_t unnamed, std::size_t most) {
    const std::size_t named = std::min(items.size(), most);
    unnamed += items.size() - named;
    std::string text;
    for (std::size_t i = 0; i < named; ++i) {
        if (i != 0) text += i + 1 == named && unnamed == 0 ? " and " : ", ";
        text += items[i];
    }
    return unnamed == 0 ? text : text + " and " + number_text(unnamed) + " more";
}

std::string names_text(const Names& names) {
    std::vector<std::string> items;
    for (const std::string& name : names) items.push_back(name_text(name));
    return list_text(items);
}

std::string hosts_text(const Names& hosts) {
    std::vector<std::string> items;
    std::size_t named = 0;
    for (auto host = hosts.begin(); host != hosts.end() && items.size() < kMostNamed;) {
        const std::optional<NumberedName> name = numbered(*host);
        std::size_t run = 1;
        for (auto next = std::next(host); name && next != hosts.end(); ++next, ++run)
            if (*next != name->prefix + name->after(run) + name->suffix) break;
        if (name && run > 3) {
            items.push_back(name_text(name->prefix + "[" + name->digits + "-" + name->after(run - 1) + "]" +
                                      name->suffix));
        } else {
            items.push_back(name_text(*host));
            run = 1;
        }
        std::advance(host, run);
        named += run;
    }
    return list_text(items, hosts.size() - named);
}

std::vector<RankRange> ranges_of(const Ranks& ranks) {
    std::vector<RankRange> ranges;
    for (const std::uint32_t rank : ranks) {
        if (ranges.empty() || ranges.back().last + 1 != rank) ranges.push_back({rank, rank});
        ranges.back().last = rank;
    }
    return ranges;
}

std::string ranks_text(const std::vector<RankRange>& ranges) {
    std::vector<std::string> items;
    std::uint64_t unnamed = 0;
    for (const RankRange& range : ranges) {
        if (items.size() == kMostNamed) {
            unnamed += range.size();
        } else {
            items.push_back(to_string(range.first) + (range.size() == 1 ? "" : "-" + to_string(range.last)));
        }
    }
    return (ranges.size() == 1 && ranges.front().size() == 1 ? "rank " : "ranks ") +
           list_text(items, unnamed);
}

}  // namespace btl_rdma::report
