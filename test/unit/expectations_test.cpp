#include "tools/info/expectations.hpp"

#include <gtest/gtest.h>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma::tools {
namespace {

std::uint32_t rate_of(const std::string& text) {
    Expectations expected;
    expected.take_rate(text);
    return expected.megabits_per_second;
}

TEST(ExpectedRate, IsReadAsPeopleWriteIt) {
    for (const char* text :
         {"100", "100G", "100g", "100Gb", "100GB", "100Gb/s", "100 Gbit/s", "100Gbps", "100GbE", "EDR", "edr",
          "HDR100", "100000", "100000 Mb/s", "100000Mbit/s", "100 Gb/sec (4X EDR)", "100.0"})
        EXPECT_EQ(rate_of(text), 100000U) << text;
    EXPECT_EQ(rate_of("2.5"), 2500U);
    EXPECT_EQ(rate_of("NDR"), 400000U);
}

TEST(ExpectedRate, RefusesWhatItCannotBeSureOf) {
    for (const char* text :
         {"", "0", "-100", "fast", "G", "12.5GB/s", "100,000", "100.000", "100 200", "100T"})
        EXPECT_THROW(rate_of(text), Error) << text;
}

TEST(ExpectedPorts, AreACountOrNames) {
    Expectations expected;
    expected.take_ports("08");
    expected.take_ports("MLX5_0:1, mlx5_1/1 ib0");
    expected.take_ports("mlx5_2");
    EXPECT_EQ(expected.port_count, 8U);
    EXPECT_EQ(expected.port_names, (std::vector<std::string>{"mlx5_0:1", "mlx5_1:1", "ib0", "mlx5_2"}));
    for (const char* text : {"", "0", "-1", "1,2", "2.5", ","})
        EXPECT_THROW(expected.take_ports(text), Error) << text;
}

TEST(ExpectedMtu, IsOneOfRdma) {
    Expectations expected;
    expected.take_mtu("4K");
    EXPECT_EQ(expected.mtu, 4096U);
    for (const char* text : {"9000", "1500", "4092", "0", "jumbo"})
        EXPECT_THROW(expected.take_mtu(text), Error) << text;
}

}  // namespace
}  // namespace btl_rdma::tools
