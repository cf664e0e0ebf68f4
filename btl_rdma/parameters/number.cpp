#include "btl_rdma/parameters/number.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/text.hpp"

namespace btl_rdma {
namespace {

// An integer wide enough for a 64-bit number times a unit times the denominator of a fraction.
using Wide = unsigned __int128;
constexpr std::size_t kMostDecimals = 9;

constexpr std::string_view kDigits = "0123456789";
constexpr std::uint32_t kKi = 1 << 10, kMi = 1 << 20, kGi = 1 << 30;

struct Unit {
    std::vector<std::string_view> spellings;
    std::uint32_t times;
    std::uint32_t per = 1;
};

struct Scale {
    const char* base_unit;  // after a number
    const char* examples;
    std::vector<Unit> units;
};

// As in Open MPI, k is 1024 everywhere. Where m could be taken for minutes, milli or Mbit/s, it is not 2^20.
Scale scale_of(Quantity quantity) {
    const Unit kibi{{"k", "ki", "kib"}, kKi}, mebi{{"m", "mi", "mib"}, kMi}, gibi{{"g", "gi", "gib"}, kGi};
    switch (quantity) {
        case Quantity::kBytes:
            return {" bytes",
                    "65536, 64k or 64KiB",
                    {kibi,
                     mebi,
                     gibi,
                     {{"b", "byte", "bytes"}, 1},
                     {{"kb", "kbyte", "kbytes"}, kKi},
                     {{"mb", "mbyte", "mbytes"}, kMi},
                     {{"gb", "gbyte", "gbytes"}, kGi}}};
        case Quantity::kSeconds:
            return {" seconds",
                    "90, 90s, 5m or 1h",
                    {kibi,
                     {{"ms", "msec"}, 1, 1000},
                     {{"s", "sec", "secs", "second", "seconds"}, 1},
                     {{"m", "min", "mins", "minute", "minutes"}, 60},
                     {{"h", "hr", "hrs", "hour", "hours"}, 60 * 60},
                     {{"d", "day", "days"}, 24 * 60 * 60}}};
        case Quantity::kMicroseconds:
            return {" microseconds",
                    "2 or 2us",
                    {kibi, {{"us", "µs", "μs", "usec", "microseconds"}, 1}, {{"ms", "msec"}, 1000}}};
        case Quantity::kMegabitsPerSecond:
            return {" Mbit/s",
                    "25000 or 25Gbit/s",
                    {kibi, {{"mbps", "mbit", "mbit/s"}, 1}, {{"gbps", "gbit", "gbit/s"}, 1000}}};
        case Quantity::kMegabytesPerSecond:
            return {" MB/s", "2500 or 2.5GB/s", {kibi, mebi, {{"mb/s"}, 1}, {{"gb/s"}, 1000}}};
        case Quantity::kCount:
            break;
    }
    return {"", nullptr, {kibi, mebi, gibi}};
}

std::optional<Unit> find_unit(Quantity quantity, std::string_view spelling) {
    if (spelling.empty()) return Unit{{}, 1};
    for (const Unit& unit : scale_of(quantity).units) {
        if (std::ranges::count(unit.spellings, spelling) != 0) return unit;
    }
    return std::nullopt;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
}

std::string_view take_digits(std::string_view& text, std::string_view digits) {
    const std::string_view taken = text.substr(0, text.find_first_not_of(digits));
    text.remove_prefix(taken.size());
    return taken;
}

// "-0x10k" and "1.5 h", cut into their parts.
struct Numeral {
    bool is_negative;
    bool is_hexadecimal;
    std::string_view whole;
    std::string_view decimals;
    std::string_view unit;

    explicit Numeral(std::string_view text) : is_negative(take_prefix(text, "-")) {
        if (!is_negative) take_prefix(text, "+");
        is_hexadecimal = take_prefix(text, "0x");
        whole = take_digits(text, is_hexadecimal ? "0123456789abcdef" : kDigits);
        if (!is_hexadecimal && take_prefix(text, ".")) decimals = take_digits(text, kDigits);
        take_digits(text, " \t");
        unit = text;
    }

    // In much of the world, 1.000 is a thousand.
    [[nodiscard]] bool may_have_separator() const { return decimals.size() == 3 && whole != "0"; }
};

int base_of(const Numeral& numeral, const NumberFormat& format) {
    if (numeral.is_hexadecimal) return 16;
    // Nobody who types 010m or 01.5 means octal.
    const bool is_clock_time = format.quantity == Quantity::kSeconds && !numeral.unit.empty();
    const bool may_be_octal =
        format.leading_zero == LeadingZero::kOctal && !is_clock_time && numeral.decimals.empty();
    return may_be_octal && numeral.whole.size() > 1 && numeral.whole.starts_with('0') ? 8 : 10;
}

std::optional<std::int64_t> value_of(const Numeral& numeral, const NumberFormat& format) {
    const std::optional<Unit> unit = find_unit(format.quantity, numeral.unit);
    if (!unit || numeral.may_have_separator() || numeral.decimals.size() > kMostDecimals) return std::nullopt;
    std::uint64_t whole = 0;
    const std::string_view digits = numeral.whole;
    const auto [stop, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), whole, base_of(numeral, format));
    if (error != std::errc() || stop != digits.data() + digits.size()) return std::nullopt;

    Wide numerator = whole, denominator = unit->per;
    for (const char digit : numeral.decimals) {
        numerator = 10 * numerator + (digit - '0');
        denominator *= 10;
    }
    numerator *= unit->times;
    if (numerator % denominator != 0 || numerator / denominator > UINT64_MAX) return std::nullopt;
    const auto magnitude = static_cast<std::int64_t>(std::min<Wide>(numerator / denominator, kNoLimit));
    return numeral.is_negative ? -magnitude : magnitude;
}

std::string normalized(std::string_view text) {
    text = without_comment(text);
    // Open MPI has always read "5;" as 5.
    if (text.size() > 1 && (text.ends_with(';') || text.ends_with(','))) text.remove_suffix(1);
    return lower_case(std::string(unquoted(text)));
}

}  // namespace

std::optional<std::int64_t> NumberFormat::parse(std::string_view text) const {
    const std::string word = normalized(text);
    const auto named = std::ranges::find(names, word, &NamedNumber::name);
    const std::optional<std::int64_t> value =
        named != names.end() ? named->value : value_of(Numeral(word), *this);
    return value && *value >= least && *value <= most ? value : std::nullopt;
}

std::string NumberFormat::range() const {
    const std::string unit = scale_of(quantity).base_unit;
    return std::to_string(least) + (most == kNoLimit ? " or more" : " to " + std::to_string(most)) + unit;
}

std::string NumberFormat::allowed_in_place_of(std::string_view text) const {
    const std::string word = normalized(text);
    const Numeral numeral(word);
    const bool has_separator = numeral.may_have_separator() ||
                               (!numeral.whole.empty() && numeral.unit.find_first_of(",._'0123456789") == 0);
    if (has_separator) return range() + ", with no separator between the digits";
    if (base_of(numeral, *this) == 8) return range() + "; a leading 0 makes a number octal";
    const char* examples = scale_of(quantity).examples;
    return range() +
           (examples == nullptr ? ", as a whole number" : std::string(", written like ") + examples);
}

std::optional<bool> parse_truth(std::string_view text) {
    static constexpr NamedNumber kNames[]{
        {"true", 1},  {"t", 1}, {"yes", 1}, {"y", 1}, {"on", 1},  {"enable", 1},  {"enabled", 1},
        {"false", 0}, {"f", 0}, {"no", 0},  {"n", 0}, {"off", 0}, {"disable", 0}, {"disabled", 0}};
    // As in Open MPI, every number but 0 is true.
    constexpr NumberFormat kFormat{
        .least = -kNoLimit, .names = kNames, .leading_zero = LeadingZero::kDecimal};
    const std::optional<std::int64_t> value = kFormat.parse(text);
    return value ? std::optional(*value != 0) : std::nullopt;
}

}  // namespace btl_rdma
