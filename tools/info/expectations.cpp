#include "tools/info/expectations.hpp"

#include <algorithm>
#include <bit>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/number.hpp"
#include "btl_rdma/parameters/text.hpp"

namespace btl_rdma::tools {
namespace {

// InfiniBand's names stand for links of four lanes, unless they end in a rate.
constexpr NamedNumber kRateNames[]{{"sdr", 10000},     {"ddr", 20000},  {"qdr", 40000},     {"fdr10", 40000},
                                   {"fdr", 56000},     {"edr", 100000}, {"hdr100", 100000}, {"hdr", 200000},
                                   {"ndr200", 200000}, {"ndr", 400000}, {"xdr", 800000}};
constexpr NumberFormat kRate{Quantity::kMegabitsPerSecond, 1, 100'000'000, kRateNames, LeadingZero::kDecimal};
// No port reports less, so a smaller number without a unit means Gbit/s.
constexpr std::int64_t kLeastPortRate = 2500;

// The rate in a spelling that NumberFormat knows.
std::string tidy_rate(const std::string& text) {
    const std::size_t unit_start = text.find_first_not_of("0123456789. ");
    if (unit_start == std::string::npos)
        return kRate.parse(text).value_or(0) < kLeastPortRate ? text + "gbit" : text;
    const std::string unit = lower_case(text.substr(unit_start));
    for (const char* rest : {"", "b", "be", "b/s", "b/sec", "bits", "bits/s", "bit/sec", "bits/sec"}) {
        if (unit.substr(1) == rest) return text.substr(0, unit_start) + unit.front() + "bit";
    }
    return text;
}

}  // namespace

void Expectations::take_ports(const std::string& text) {
    constexpr NumberFormat kCount{.least = 1, .most = 1024, .leading_zero = LeadingZero::kDecimal};
    if (const std::optional<std::int64_t> count = kCount.parse(text)) {
        port_count = *count;
        return;
    }
    std::string list = text;
    std::ranges::replace_if(
        list, [](char letter) { return letter == ' ' || letter == '\n' || letter == ';'; }, ',');
    std::ranges::replace(list, '/', ':');  // as "rdma link" writes a port
    const std::vector<std::string> names = split_names(list);
    const auto is_name = [](const std::string& name) {
        return name.find_first_not_of("0123456789+-.:") != std::string::npos;
    };
    if (names.empty() || !std::ranges::all_of(names, is_name))
        throw Error("a count from " + kCount.range() + ", or names such as mlx5_0:1,mlx5_1:1");
    port_names.insert(port_names.end(), names.begin(), names.end());
}

void Expectations::take_rate(const std::string& text) {
    // The kernel writes a rate as "100 Gb/sec (4X EDR)".
    const std::string rate(unquoted(std::string_view(text).substr(0, text.find('('))));
    if (rate.find("B/s") != std::string::npos)
        throw Error("a rate in bits per second, such as 100Gb/s; a capital B stands for bytes");
    const std::optional<std::int64_t> value = kRate.parse(tidy_rate(rate));
    if (!value)
        throw Error("a rate such as 100, 100G, 100Gb/s or 100000Mbit/s, or a name such as EDR, HDR or NDR");
    megabits_per_second = *value;
}

void Expectations::take_mtu(const std::string& text) {
    constexpr NumberFormat kMtu{Quantity::kBytes, 256, 4096, {}, LeadingZero::kDecimal};
    const auto value = static_cast<std::uint32_t>(kMtu.parse(text).value_or(0));
    if (!std::has_single_bit(value)) {
        throw Error(
            "256, 512, 1024, 2048 or 4096, which are the MTUs of RDMA; an Ethernet MTU of 1500 gives 1024, "
            "and "
            "one of 9000 gives 4096");
    }
    mtu = value;
}

}  // namespace btl_rdma::tools
