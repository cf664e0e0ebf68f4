#include <gtest/gtest.h>

#include "btl_rdma/parameters/settings.hpp"
#include "btl_rdma/parameters/unknown_name.hpp"

namespace btl_rdma {
namespace {

struct Example {
    const char* name;
    const char* text;
    const char* expected;
};

// The value, "default", or the refusal.
std::string reading_of(const Example& example) {
    try {
        const std::optional<ParameterValue> value = find_parameter(example.name)->parse(example.text);
        return value ? to_string(*value) : "default";
    } catch (const ParameterError& error) {
        return error.what();
    }
}

void expect_values(std::initializer_list<Example> examples) {
    for (const Example& each : examples)
        EXPECT_EQ(reading_of(each), each.expected) << each.name << "=" << each.text;
}

void expect_refusals(std::initializer_list<Example> examples) {
    for (const Example& each : examples) {
        EXPECT_EQ(reading_of(each), std::string("btl_rdma_") + each.name + " is \"" + each.text +
                                        "\"; allowed: " + each.expected);
    }
}

void expect_all(const char* name, std::initializer_list<const char*> texts, const char* expected) {
    for (const char* text : texts) expect_values({{name, text, expected}});
}

void expect_all_refused(const char* name, std::initializer_list<const char*> texts) {
    for (const char* text : texts)
        EXPECT_THROW(static_cast<void>(find_parameter(name)->parse(text)), ParameterError)
            << name << "=" << text;
}

TEST(ParameterText, KeepsWhatOpenMpiReadCorrectly) {
    expect_all("max_connections",
               {"8", "+8", " 8", "010", "0x8", "0X08", "8.0", "8;", "8 # why", "8 // why", "8 /* why */"},
               "8");
    expect_all("max_connections", {"1k", "1K", "0x1k", "01k"}, "1024");
    expect_all("max_connections", {"0", "00", "unlimited", "None"}, "0");
    expect_all("get_limit", {"-1", "18446744073709551615", "0xffffffffffffffff", "unlimited"},
               "9223372036854775807");
    expect_values({{"gid_index", "-1", "-1"},
                   {"recovery_timeout", "1k", "1024"},
                   {"recovery_timeout", "010", "8"},
                   {"rdma_pipeline_frag_size", "2m", "2097152"},
                   {"rdma_pipeline_frag_size", "1G", "1073741824"},
                   {"latency", "2us", "2"},
                   {"bandwidth", "10000 Mbps", "10000"},
                   {"bandwidth", "auto", "0"},
                   {"ack_timeout", "never", "0"}});
}

TEST(ParameterText, TimesTakeUnits) {
    expect_all("recovery_timeout", {"90", "90s", "90 S", "90sec", "90 seconds", "1.5m", "090s", "90000ms"},
               "90");
    expect_all("recovery_timeout", {"5m", "5M", "5min", "05m"}, "300");
    expect_all("recovery_timeout", {"1h", "1 hour", "60m"}, "3600");
    expect_all_refused("recovery_timeout",
                       {"0", "0s", "500ms", "1.5", "1h30m", "1:30", "12d", "h", "5kb", "-5m"});
}

TEST(ParameterText, SizesTakeUnits) {
    expect_all("eager_limit", {"65536", "65536B", "64k", "64KB", "64kb", "64KiB", "64 KiB", "0.0625M"},
               "65536");
    expect_all_refused("eager_limit", {"64", "1M", "64kbit", "64s", "0.3k", "64kk", "-1", "1e5", "0x", "k"});
    expect_all_refused("get_limit", {"18446744073709551616", "17179869184G", "-2"});
}

TEST(ParameterText, RatesAreNotMistakenForSizes) {
    expect_all("bandwidth", {"25000", "25000Mbps", "25Gbit/s", "25 Gbps"}, "25000");
    expect_all_refused("bandwidth", {"100M", "1G", "3GB/s"});
}

TEST(ParameterText, TruthTakesAnyUsualSpelling) {
    expect_all("required", {"1", "2", "-1", "08", "true", "True", "T", "ON", "Yes", "y", "enabled", "Enable"},
               "true");
    expect_all("loopback", {"0", "00", "false", "FALSE", "f", "Off", "No", "N", "disabled", "disable"},
               "false");
    expect_all_refused("loopback", {"maybe", "ture", "1x", "yes no"});
}

TEST(ParameterText, NamesDscpCodePoints) {
    expect_values(
        {{"traffic_class", "CS3", "96"}, {"traffic_class", "af31", "104"}, {"traffic_class", "EF", "184"}});
    expect_all_refused("traffic_class", {"CS8", "AF14"});
}

TEST(ParameterText, DropsQuotesBlanksAndLineEnds) {
    expect_all("retry_count",
               {"5\r", "\"5\"", "'5'\r", " \" 5 \" ", "“5”", "\"5\" # five\r", "\t5\n", "\u00a05\u00a0"},
               "5");
    expect_all("if_include", {"mlx5_0,eth1\r", "\"mlx5_0,eth1\"", "'mlx5_0','eth1' # both"}, "mlx5_0,eth1");
    expect_all_refused("retry_count", {"\"5", "5'", "\""});
}

TEST(ParameterText, DefaultAndNothingMeanTheDefault) {
    for (const char* name : {"ack_timeout", "loopback", "eager_limit", "atomics", "flags"})
        expect_all(name, {"default", "Default\r", "", " ", "\"\""}, "default");
}

TEST(ParameterText, APathKeepsItsCharacters) {
    expect_values({{"report_dir", "\"/My Runs//it's #1\"\r", "/My Runs//it's #1"}});
    EXPECT_EQ(find_parameter("report_dir")->parse("default"), ParameterValue(std::string("default")));
}

TEST(ParameterText, ARefusalNamesTheCause) {
    expect_refusals({{"retry_count", "seven", "0 to 7, as a whole number"},
                     {"retry_count", "8", "0 to 7, as a whole number"},
                     {"max_connections", "1,024", "0 to 1000000, with no separator between the digits"},
                     {"max_connections", "1.000", "0 to 1000000, with no separator between the digits"},
                     {"max_connections", "1 024", "0 to 1000000, with no separator between the digits"},
                     {"service_level", "08", "0 to 15; a leading 0 makes a number octal"},
                     {"recovery_timeout", "soon", "1 to 1000000 seconds, written like 90, 90s, 5m or 1h"},
                     {"required", "maybe", kTruthValues}});
    EXPECT_TRUE(reading_of({"retry_count", "%s\n\x1b[2J", ""})
                    .starts_with(R"(btl_rdma_retry_count is "%s\x0a\x1b[2J")"));
}

TEST(OptionText, ALeadingZeroIsDecimal) {
    EXPECT_EQ(NumberFormat{.leading_zero = LeadingZero::kDecimal}.parse("010"), 10);
}

ParameterValues values_with(std::initializer_list<std::pair<const char*, const char*>> settings) {
    ParameterValues values;
    for (const auto& [name, text] : settings) values.set(*find_parameter(name), text);
    return values;
}

TEST(ParameterValues, AnUnreadableRequiredCountsAsSet) {
    const ParameterValues values = values_with({{"required", "maybe"}});
    EXPECT_TRUE(values.truth("required"));
    EXPECT_THROW(make_settings(values), Error);
}

TEST(ParameterValues, ARefusalLeavesTheOthers) {
    const ParameterValues values = values_with({{"retry_count", "seven"}, {"required", "ON"}});
    EXPECT_TRUE(values.truth("required"));
    EXPECT_FALSE(values.is_set("retry_count"));
    EXPECT_TRUE(values.error().starts_with("btl_rdma_retry_count is \"seven\""));
}

TEST(ParameterValues, ReachTheirSettings) {
    const Settings settings = make_settings(values_with({{"if_include", "a"},
                                                         {"if_exclude", "b"},
                                                         {"gid_index", "3"},
                                                         {"pkey", "'0x8002'"},
                                                         {"userfaultfd", "Off"},
                                                         {"max_connections", "1k"},
                                                         {"atomics", "Emulated\r"},
                                                         {"cpc_include", "oob"},
                                                         {"oob_if_include", "eth0"},
                                                         {"port_range", "5-9\r"},
                                                         {"retry_count", "1"},
                                                         {"ack_timeout", "2"},
                                                         {"service_level", "4"},
                                                         {"traffic_class", "CS1"},
                                                         {"loopback", "No"},
                                                         {"recovery_timeout", "1h"}}));
    const DiscoverySettings& discovery = settings.discovery;
    const ConnectSettings& connect = settings.transport.connect;
    EXPECT_EQ(discovery.if_include + discovery.if_exclude + connect.cpc_include + connect.oob_if_include +
                  connect.port_range,
              "aboobeth05-9");
    EXPECT_EQ(
        std::vector<int>({discovery.gid_index.value_or(-1), discovery.pkey.value_or(0), connect.retry_count,
                          connect.ack_timeout, connect.service_level, connect.traffic_class}),
        std::vector<int>({3, 0x8002, 1, 2, 4, 32}));
    EXPECT_EQ(settings.transport.max_connections, 1024U);
    EXPECT_EQ(connect.timeout, std::chrono::hours(1));
    EXPECT_TRUE(settings.transport.emulate_atomics);
    EXPECT_FALSE(connect.loopback || settings.memory.watch_with_userfaultfd);
}

TEST(GpuSetting, TakesItsThreeWordsAndThoseOfASwitch) {
    const auto mode_of = [](const char* text) {
        ParameterValues values;
        values.set(*find_parameter("gpu"), text);
        return make_settings(values).memory.gpu.mode;
    };
    for (const char* text : {"", "auto", "AUTO", "on", "1", "true"})
        EXPECT_EQ(mode_of(text), GpuMode::kAuto) << text;
    for (const char* text : {"staged", " 'Staged'\r"}) EXPECT_EQ(mode_of(text), GpuMode::kStaged) << text;
    for (const char* text : {"off", "0", "no"}) EXPECT_EQ(mode_of(text), GpuMode::kOff) << text;
    for (const char* text : {"direct", "auto,off"}) EXPECT_THROW(mode_of(text), ParameterError) << text;
}

TEST(UnknownName, GetsTheNearestRealOne) {
    const std::pair<const char*, const char*> examples[] = {
        {"btl_rdma_requierd", "btl_rdma_required"},      {"opal_btl_rdma_if_inlcude", "btl_rdma_if_include"},
        {"BTL_RDMA_REPORT", "btl_rdma_report"},          {"btl-rdma-report-dir", "btl_rdma_report_dir"},
        {"btl_rdma_gid", "btl_rdma_gid_index"},          {"btl_rdma_ib_retry_count", "btl_rdma_retry_count"},
        {"btl_rdma_eagerlimit", "btl_rdma_eager_limit"}, {"btl_rdma_verbose", "btl_base_verbose"}};
    for (const auto& [typed, nearest] : examples) {
        EXPECT_EQ(unknown_name_warning(typed, "a.conf"),
                  std::string("ignoring the unknown parameter ") + typed +
                      ", set in a.conf. The nearest real one is " + nearest);
    }
}

TEST(UnknownName, IsNoneOfTheRealOnesOrOfOtherComponents) {
    for (const Parameter& parameter : parameter_table()) {
        for (const std::string prefix : {"btl_rdma_", "opal_btl_rdma_"})
            EXPECT_EQ(unknown_name_warning(prefix + parameter.name, ""), std::nullopt);
    }
    for (const char* name :
         {"btl", "btl_base_verbose", "osc_rdma_btls", "btl_rdma_major_version", "SOURCE_btl_rdma_pkey"})
        EXPECT_EQ(unknown_name_warning(name, ""), std::nullopt);
}

}  // namespace
}  // namespace btl_rdma
