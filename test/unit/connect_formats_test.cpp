// The formats that cross hosts, pinned to literal bytes; and the settings of the connectors.
#include <gtest/gtest.h>

#include "connect/connections.hpp"
#include "connect/dispatch.hpp"
#include "connect/oob/frame.hpp"
#include "connect/oob/side_addresses.hpp"
#include "connect/port_range.hpp"
#include "test/unit/hex.hpp"

namespace btl_rdma::cpc {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes all(std::span<const std::uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

Bytes with(Bytes bytes, std::size_t at, std::uint8_t value) {
    bytes.at(at) = value;
    return bytes;
}

IpAddress ip(const std::string& text) { return IpAddress::parse(text).value_or(IpAddress{}); }

std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

const std::string kRequestText =
    "0000 0700 01 00 3412 0807060504030201 ddccbbaa 05000000 09000000 12 85 05 10 a1 "
    "00000000000000000000000000000000000000000000 a2";

Handshake request() {
    Handshake handshake{.token = 0x0102030405060708,
                        .sender = {0xaabbccdd, 5},
                        .epoch = 9,
                        .slot = 0x1234,
                        .port = 2,
                        .device = 1,
                        .mtu = IBV_MTU_4096,
                        .read_depth = 16,
                        .speed = encode_speed(100000)};
    handshake.private_data.front() = 0xa1;
    handshake.private_data.back() = 0xa2;
    return handshake;
}

TEST(HandshakeFormat, IsTheseBytes) {
    EXPECT_EQ(all(encode(request())), hex(kRequestText));
    EXPECT_EQ(parse_handshake(hex(kRequestText)), request());
    EXPECT_EQ(parse_handshake(hex(kRequestText + "000000")), request());
    Handshake reject = request();
    reject.kind = Handshake::Kind::kReject;
    reject.reason = Handshake::Reason::kStale;
    EXPECT_EQ(all(encode(reject)), with(with(hex(kRequestText), 4, 3), 5, 4));
}

TEST(HandshakeFormat, RefusesWhatIsShortOrOutOfRange) {
    const Bytes good = hex(kRequestText);
    for (std::size_t size = 0; size < good.size(); ++size)
        EXPECT_FALSE(parse_handshake(std::span(good).first(size))) << size;
    for (const auto& [at, value] :
         {std::pair{1, 0x40}, {4, 0}, {4, 3}, {4, 4}, {5, 1}, {28, 0xa2}, {30, 0}, {30, 6}}) {
        EXPECT_FALSE(parse_handshake(with(good, at, value))) << at;
    }
}

TEST(HandshakeFormat, TellsAnotherVersionWhateverFollows) {
    EXPECT_EQ(parse_handshake(hex("0000 0700 01 00")).value_or(Handshake{}).version, 7);
}

TEST(HandshakeFormat, KeepsTheRatiosOfSpeeds) {
    const auto carried = [](std::uint32_t speed) { return decode_speed(encode_speed(speed)); };
    for (const std::uint32_t speed : {2500, 10000, 25000, 56000, 100000, 200000}) {
        EXPECT_NEAR(carried(speed), speed, 0.05 * speed);
        EXPECT_FALSE(is_much_slower(carried(speed), carried(4 * speed)));
        EXPECT_TRUE(is_much_slower(carried(speed), carried(5 * speed)));
    }
}

TEST(FrameFormat, IsTheseBytes) {
    const Frame frame{3, 1, 5, 16, 0x112233, 0x445566, 0x0708, {0xfe, 0x80}, true, false, request()};
    const Bytes bytes = hex("72646d61" + kRequestText +
                            "33221100 66554400 fe800000000000000000000000000000 0807 03 01 05 10 0100");
    EXPECT_EQ(all(encode(frame)), bytes);
    EXPECT_EQ(parse_frame(bytes), frame);
    for (const auto& [at, value] : {std::pair{0, 0},
                                    {8, 0},
                                    {63, 1},
                                    {67, 1},
                                    {86, 16},
                                    {87, 4},
                                    {88, 16},
                                    {89, 64},
                                    {90, 2},
                                    {91, 2}}) {
        EXPECT_FALSE(parse_frame(with(bytes, at, value))) << at;
    }
}

const std::string kModexText =
    "0700 026e31 0807060504030201 1817161514131211 01ee 02"
    "026962 00 01 01 02 01 01 05 a0860100 01 00 fe800000000000000000000000000009 0400 0180 3930"
    "027278 01 02 02 00 00 02 03 e8030000 02 02 040a000001 78 8813 10fd000000000000000000000000000001 40 8913"
    "01 04c0a80005 70 7017";

ModexEntry modex() {
    ModexEntry result{"n1",
                      0x0102030405060708,
                      0x1112131415161718,
                      {},
                      {0xee},
                      {{true, false, 12345, {}}, {false, true, 0, {5000, 5001}}},
                      {{ip("192.168.0.5/16"), 6000}}};
    const Gid gid{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9};
    result.ports.push_back(
        {"ib", 0, 1, PortKind::kInfiniBand, 2, true, 1, IBV_MTU_4096, 100000, {}, gid, 4, 0x8001});
    result.ports.push_back({"rx",
                            1,
                            2,
                            PortKind::kRoce,
                            0,
                            false,
                            2,
                            IBV_MTU_1024,
                            1000,
                            {ip("10.0.0.1/24"), ip("fd00::1/64")},
                            {},
                            0,
                            0});
    return result;
}

TEST(ModexFormat, IsTheseBytes) {
    EXPECT_EQ(encode(modex()), hex(kModexText));
    const ModexEntry decoded = decode_modex(hex(kModexText), "n2");
    EXPECT_EQ(encode(decoded), hex(kModexText));
    EXPECT_EQ(decoded.ports.at(1).addresses, modex().ports[1].addresses);
    EXPECT_EQ(connector_names(decoded.listen_ports.at(0)), "oob, ibcm");
}

TEST(ModexFormat, RefusesWhatIsShortOrLong) {
    const Bytes good = hex(kModexText);
    for (std::size_t size = 0; size < good.size(); ++size)
        EXPECT_THROW(decode_modex(std::span(good).first(size), "n2"), Error) << size;
    EXPECT_THROW(decode_modex(hex(kModexText + "00"), "n2"), Error);
}

TEST(ModexFormat, NamesBothHostsAndVersions) {
    const std::string text = error_of([] { decode_modex(hex("0800 026e31 ffff"), "n2"); });
    EXPECT_NE(text.find("host n2 speaks wire version 7 but host n1 speaks wire version 8"), std::string::npos)
        << text;
}

ConnectSettings settings_with(std::string ConnectSettings::*field, const std::string& value) {
    ConnectSettings settings;
    settings.*field = value;
    return settings;
}

std::string served(const ConnectSettings& settings, PortKind kind, bool has_address = true) {
    PortDescription port;
    port.kind = kind;
    port.addresses.resize(has_address ? 1 : 0);
    std::string names;
    for (const ConnectorKind connector : kConnectorKinds) {
        if (!Dispatch(settings).objection(connector, port)) names += std::string(to_string(connector)) + " ";
    }
    return names;
}

TEST(ConnectorDispatch, FollowsTheTable) {
    EXPECT_EQ(served({}, PortKind::kInfiniBand), "oob ibcm rdmacm ");
    EXPECT_EQ(served({}, PortKind::kInfiniBand, false), "oob ibcm ");
    EXPECT_EQ(served({}, PortKind::kRoce), "rdmacm ");
    EXPECT_EQ(served({}, PortKind::kIwarp), "rdmacm ");
    const ConnectSettings named = settings_with(&ConnectSettings::cpc_include, " OOB, ibcm");
    EXPECT_EQ(served(named, PortKind::kRoce), "oob ");
    EXPECT_EQ(served(named, PortKind::kIwarp), "");
    EXPECT_EQ(served(settings_with(&ConnectSettings::cpc_exclude, "oob"), PortKind::kInfiniBand),
              "ibcm rdmacm ");
}

TEST(ConnectSettingsCheck, NamesTheParameterAndItsValue) {
    ConnectSettings both = settings_with(&ConnectSettings::cpc_include, "oob");
    both.cpc_exclude = "ibcm";
    const std::pair<ConnectSettings, std::string> cases[] = {
        {settings_with(&ConnectSettings::cpc_include, "udcm"), "btl_rdma_cpc_include is \"udcm\""},
        {both, "btl_rdma_cpc_exclude is \"ibcm\""},
        {settings_with(&ConnectSettings::oob_if_include, "10.0.0.0/40"), "btl_rdma_oob_if_include is"},
    };
    for (const auto& each : cases)
        EXPECT_TRUE(error_of([&] { validate(each.first); }).starts_with(each.second)) << each.second;
    for (const char* range : {"0-5", "9-8", "1-65536", "a", "5-", "-5", "1-2-3"})
        EXPECT_THROW(PortRange{range}, ParameterError) << range;
}

TEST(ListenerPorts, TriesEachOfTheRangeOnce) {
    std::multiset<int> tried;
    const std::string text = error_of([&] {
        PortRange(" 65533 - 65535").claim([&](std::uint16_t port_number) -> std::uint16_t {
            tried.insert(port_number);
            throw Error("bind", EADDRINUSE);
        });
    });
    EXPECT_EQ(tried, (std::multiset{65533, 65534, 65535}));
    EXPECT_NE(text.find("btl_rdma_port_range"), std::string::npos);
}

TEST(ListenerPorts, GoPastOneThatAWildcardListenerHas) {
    int tries = 0;
    const auto listen = [&](std::uint16_t port_number) {
        if (++tries < 3) throw Error("bind", EADDRNOTAVAIL);
        return port_number;
    };
    EXPECT_GE(PortRange("5000-5002").claim(listen), 5000);
}

std::vector<NetworkInterface> interfaces() {
    return {{"lo", 1, 0, true, {}, 0, {ip("127.0.0.1/8")}},
            {"bridge", 2, 0, true, {}, 0, {ip("172.17.0.1/16")}},
            {"eth0", 3, 0, true, {}, 0, {ip("fe80::1/64"), ip("10.0.0.1/24")}},
            {"eth1", 4, 0, false, {}, 0, {ip("10.0.1.1/24")}}};
}

std::string chosen(const std::string& list) {
    std::string text;
    for (const SideAddress& side : choose_side_addresses(interfaces(), list))
        text += side.address.to_string() + " ";
    return text;
}

TEST(SideAddresses, ListenOnThoseThatCarryFurthest) {
    EXPECT_EQ(chosen(""), "172.17.0.1 10.0.0.1 ");
    EXPECT_EQ(chosen("ETH0"), "10.0.0.1 ");
    EXPECT_EQ(chosen("fe80::/10"), "fe80::1 ");
    EXPECT_EQ(chosen("lo"), "127.0.0.1 ");
    EXPECT_THROW(chosen("eth1"), ParameterError);
}

TEST(SideAddresses, TryTheSharedSubnetFirstAndNeverOurOwnBridge) {
    const std::vector<SideChannel> theirs{
        {ip("172.17.0.1/16"), 1}, {ip("192.168.0.2/24"), 1}, {ip("10.0.0.2/24"), 1}};
    EXPECT_EQ(rank_side_channels(interfaces(), theirs, false), (Bytes{2, 1}));
    EXPECT_EQ(rank_side_channels(interfaces(), theirs, true), (Bytes{0, 2, 1}));
}

}  // namespace
}  // namespace btl_rdma::cpc
