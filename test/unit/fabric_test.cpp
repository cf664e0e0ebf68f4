// Choosing ports and their addresses from what a host offers. Needs no device.
#include <gtest/gtest.h>

#include <algorithm>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/fabric/port_choice.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {
namespace {

using Strings = std::vector<std::string>;

IpAddress ip(const std::string& text) { return IpAddress::parse(text).value_or(IpAddress{}); }

bool mentions(const std::string& text, const Strings& parts) {
    return std::all_of(parts.begin(), parts.end(),
                       [&](const std::string& part) { return text.find(part) != std::string::npos; });
}

template <class Action>
std::string complaint(const Action& action) {
    try {
        action();
    } catch (const ParameterError& error) {
        return error.what();
    }
    return "no complaint";
}

TEST(IpAddress, ParsesWhatUsersType) {
    EXPECT_EQ(ip("10.1.2.3").to_string(), "10.1.2.3");
    EXPECT_EQ(ip("10.1.0.0/16").prefix_length, 112);
    EXPECT_EQ(ip("fd00::1/64").prefix_length, 64);
    for (const char* bad :
         {"", "10.1.2", "10.1.2.3/33", "10.1.2.3/", "10.1.2.3/-1", "10.1.2.3/8x", "fd00::/129", "eth0"}) {
        EXPECT_FALSE(IpAddress::parse(bad)) << bad;
    }
}

TEST(IpAddress, SubnetsEndAtAnyBit) {
    EXPECT_TRUE(ip("10.1.4.0/22").subnet_contains(ip("10.1.7.255")));
    EXPECT_FALSE(ip("10.1.4.0/22").subnet_contains(ip("10.1.8.0")));
    EXPECT_TRUE(ip("0.0.0.0/0").subnet_contains(ip("10.1.8.0")));
    EXPECT_FALSE(ip("::/0").subnet_contains(ip("10.1.8.0")));
}

TEST(NameList, ToleratesSpacesAndCase) {
    EXPECT_EQ(split_names(" MLX5_0 : 1,, Eth2 ,"), (Strings{"mlx5_0:1", "eth2"}));
}

TEST(PortFacts, SpeedIsLanesTimesRateOrAGuess) {
    ibv_port_attr attributes{};
    EXPECT_EQ(megabits_per_second(attributes), 10000U);
    attributes.active_width = 2;
    attributes.active_speed = 32;
    EXPECT_EQ(megabits_per_second(attributes), 100000U);
    attributes.active_width = 16;
    attributes.active_speed = 64;
    EXPECT_EQ(megabits_per_second(attributes), 100000U);
    [](auto& newer) {
        if constexpr (requires { newer.active_speed_ex; }) {
            newer.active_speed_ex = 256;
            EXPECT_EQ(megabits_per_second(newer), 400000U);
        }
    }(attributes);
}

TEST(Interfaces, IncludeLoopbackWithItsPrefix) {
    const std::vector<NetworkInterface> all = list_interfaces();
    EXPECT_TRUE(std::any_of(all.begin(), all.end(), [](const NetworkInterface& each) {
        return each.name == "lo" && each.index != 0 && each.addresses.at(0) == ip("127.0.0.1/8");
    }));
}

#if BTL_RDMA_HAVE_ROCE && BTL_RDMA_HAVE_IWARP

TEST(PortFacts, KindComesFromTransportAndLinkLayer) {
    EXPECT_EQ(classify(IBV_TRANSPORT_IB, IBV_LINK_LAYER_INFINIBAND), PortKind::kInfiniBand);
    EXPECT_EQ(classify(IBV_TRANSPORT_IB, IBV_LINK_LAYER_UNSPECIFIED), PortKind::kInfiniBand);
    EXPECT_EQ(classify(IBV_TRANSPORT_IB, IBV_LINK_LAYER_ETHERNET), PortKind::kRoce);
    EXPECT_EQ(classify(IBV_TRANSPORT_IWARP, IBV_LINK_LAYER_ETHERNET), PortKind::kIwarp);
    EXPECT_EQ(classify(IBV_TRANSPORT_USNIC, IBV_LINK_LAYER_ETHERNET), std::nullopt);
}

// A host with an InfiniBand, a RoCE and an iWARP port. Both Ethernet ports carry a VLAN.
class PortChoice : public testing::Test {
  protected:
    PortChoice() {
        add_interface("eth1", 2, {"fe80::1/64", "fd00:1::1/64", "10.0.1.1/24"}, {2, 0, 0, 0, 0, 1});
        add_interface("eth1.5", 3, {"fe80::1/64", "10.0.5.1/24"}, {2, 0, 0, 0, 0, 1}).vlan_parent = 2;
        add_interface("eth2", 4, {"10.0.2.1/24"}, {2, 0, 0, 0, 0, 2});
        add_interface("eth2.6", 5, {"10.0.6.1/24"}, {2, 0, 0, 0, 0, 2}).vlan_parent = 4;
        add_interface("eno1", 6, {"192.168.0.1/24"}, {2, 0, 0, 0, 0, 3});
        std::vector<std::uint8_t> ipoib(kIpoibAddressBytes);
        ipoib.back() = 0x77;
        add_interface("ib0", 7, {"10.0.8.1/24"}, ipoib).pkey = 0xffff;
        add_interface("ib0.8002", 8, {"10.0.9.1/24"}, ipoib).pkey = 0x8002;

        roce().gids = {gid(0, "fe80::1", false, 2),   gid(1, "fe80::1", true, 2),
                       gid(4, "10.0.1.1", false, 2),  gid(7, "10.0.1.1", true, 2),
                       gid(8, "fd00:1::1", true, 2),  gid(11, "10.0.5.1", true, 3),
                       gid(12, "10.0.5.1", false, 3), gid(13, "fe80::1", true, 3)};
        iwarp().gids = {gid(0, "200:0:2::", false, 0)};
        infiniband().gids = {gid(0, "fe80::77", false, 0)};
        infiniband().pkeys = {0x7fff, 0, 0x0002, 0xffff, 0x8002, 0x0003};
    }

    static GidEntry gid(int index, const char* address, bool is_v2, unsigned interface) {
        return {ip(address).bytes, index, is_v2, interface};
    }
    static PortFacts active(const char* device, PortKind kind) {
        PortFacts facts{device, 1, kind, {}, {}, {}, {}};
        facts.attributes.state = IBV_PORT_ACTIVE;
        facts.attributes.active_mtu = IBV_MTU_2048;
        facts.attributes.lid = 9;
        return facts;
    }
    NetworkInterface& add_interface(const char* name, unsigned index, const Strings& addresses,
                                    std::vector<std::uint8_t> link) {
        NetworkInterface& interface = interfaces.emplace_back();
        interface.name = name;
        interface.index = index;
        interface.link_address = std::move(link);
        for (const std::string& address : addresses) interface.addresses.push_back(ip(address));
        return interface;
    }

    PortFacts& infiniband() { return ports[0]; }
    PortFacts& roce() { return ports[1]; }
    PortFacts& iwarp() { return ports[2]; }
    PortFilter filter() { return {settings.if_include, settings.if_exclude}; }
    Port port(const PortFacts& facts) {
        return std::get<Port>(choose_port(facts, interfaces, filter(), settings));
    }
    std::string reason(const PortFacts& facts) {
        return std::get<SkippedPort>(choose_port(facts, interfaces, filter(), settings)).reason;
    }
    SkipCause cause(const PortFacts& facts) {
        return std::get<SkippedPort>(choose_port(facts, interfaces, filter(), settings)).cause;
    }

    Strings addresses(const PortFacts& facts) {
        const Port chosen = port(facts);
        Strings found;
        for (std::size_t i = 0; i < chosen.addresses.size(); ++i) {
            const AddressBinding& binding = chosen.bindings.at(i);
            found.push_back(chosen.addresses[i].to_string() + " " + binding.interface + " " +
                            std::to_string(binding.gid_index));
        }
        return found;
    }
    Strings usable(const char* include, const char* exclude = "") {
        settings.if_include = include;
        settings.if_exclude = exclude;
        Strings names;
        for (const PortFacts& facts : ports) {
            if (choose_port(facts, interfaces, filter(), settings).index() == 0)
                names.push_back(facts.device_name);
        }
        return names;
    }
    std::string warning(const char* include, const char* exclude = "") {
        return PortFilter(include, exclude).check_names(ports, {}, interfaces).value_or("none");
    }

    std::vector<NetworkInterface> interfaces;
    std::vector<PortFacts> ports{active("mlx5_0", PortKind::kInfiniBand), active("mlx5_1", PortKind::kRoce),
                                 active("cxgb4_0", PortKind::kIwarp)};
    DiscoverySettings settings;
};

TEST_F(PortChoice, RoceTakesVersionTwoByAddressAcrossHoles) {
    EXPECT_EQ(addresses(roce()),
              (Strings{"10.0.1.1 eth1 7", "10.0.5.1 eth1.5 11", "fd00:1::1 eth1 8", "fe80::1 eth1 1"}));
    EXPECT_EQ(port(roce()).lid, 0);
    EXPECT_EQ(port(roce()).mtu, IBV_MTU_2048);
}

TEST_F(PortChoice, RoceTakesVersionOneIfThereIsNoOther) {
    std::erase_if(roce().gids, [](const GidEntry& entry) { return entry.is_roce_v2; });
    EXPECT_EQ(addresses(roce()), (Strings{"10.0.1.1 eth1 4", "10.0.5.1 eth1.5 12", "fe80::1 eth1 0"}));
}

TEST_F(PortChoice, GidIndexPicksOneEntryAndSparesOtherKinds) {
    settings.gid_index = 4;
    check_table_settings(ports, settings);
    EXPECT_EQ(addresses(roce()), Strings{"10.0.1.1 eth1 4"});
    EXPECT_EQ(usable("").size(), 3U);
}

TEST_F(PortChoice, GidIndexInAHoleListsTheEntries) {
    settings.gid_index = 3;
    EXPECT_PRED2(mentions, complaint([&] { check_table_settings(ports, settings); }),
                 (Strings{"btl_rdma_gid_index", "\"3\"", "7 (10.0.1.1, v2)"}));
}

TEST_F(PortChoice, IwarpFindsItsInterfacesByEthernetAddress) {
    EXPECT_EQ(addresses(iwarp()), (Strings{"10.0.2.1 eth2 0", "10.0.6.1 eth2.6 0"}));
}

TEST_F(PortChoice, OnlyInfinibandDoesWithoutAnAddress) {
    for (NetworkInterface& interface : interfaces) interface.addresses.clear();
    EXPECT_EQ(usable(""), Strings{"mlx5_0"});
    EXPECT_EQ(reason(roce()), "its network interface has no IP address");
}

TEST_F(PortChoice, InactivePortsSayWhy) {
    roce().attributes.state = IBV_PORT_DOWN;
    infiniband().attributes.state = IBV_PORT_INIT;
    EXPECT_EQ(reason(roce()), "the port is down");
    EXPECT_PRED2(mentions, reason(infiniband()), Strings{"subnet manager"});
}

TEST_F(PortChoice, EachRefusalHasItsCause) {
    settings.gid_index = 3;
    EXPECT_EQ(cause(roce()), SkipCause::kBadGidIndex);
    settings.pkey = 0x8009;
    EXPECT_EQ(cause(infiniband()), SkipCause::kNoPartition);
    settings = {};
    infiniband().gids.clear();
    EXPECT_EQ(cause(infiniband()), SkipCause::kNoGid);
    for (NetworkInterface& interface : interfaces) interface.addresses.clear();
    EXPECT_EQ(cause(iwarp()), SkipCause::kNoAddress);
    settings.if_exclude = "cxgb4_0";
    EXPECT_EQ(cause(iwarp()), SkipCause::kFiltered);
    iwarp().attributes.state = IBV_PORT_DOWN;
    EXPECT_EQ(cause(iwarp()), SkipCause::kNotActive);
    iwarp().kind.reset();
    EXPECT_EQ(cause(iwarp()), SkipCause::kUnknownKind);
}

TEST_F(PortChoice, PartitionKeysGoByValueAndPreferFullMembership) {
    EXPECT_EQ(port(infiniband()).pkey_index, 3);
    EXPECT_EQ(addresses(infiniband()), Strings{"10.0.8.1 ib0 0"});
    for (const std::uint16_t pkey : {0x0002, 0x8002}) {
        settings.pkey = pkey;
        EXPECT_EQ(port(infiniband()).pkey_index, 4);
        EXPECT_EQ(addresses(infiniband()), Strings{"10.0.9.1 ib0.8002 0"});
    }
    settings.pkey = 0x8003;
    EXPECT_EQ(port(infiniband()).pkey, 0x0003);
}

TEST_F(PortChoice, MissingPartitionKeyListsThosePresent) {
    settings.pkey = 0x8009;
    EXPECT_EQ(complaint([&] { check_table_settings(ports, settings); }),
              "btl_rdma_pkey is \"0x8009\"; allowed: on mlx5_0:1 0x7fff, 0x0002, 0xffff, 0x8002, 0x0003");
}

TEST_F(PortChoice, IpoibChildInterfaceNamesItsPartition) {
    settings.if_include = "ib0.8002";
    EXPECT_EQ(port(infiniband()).pkey, 0x8002);
}

TEST_F(PortChoice, ListsTakeDevicePortInterfaceAndSubnet) {
    EXPECT_EQ(usable(" MLX5_1 , cxgb4_0:1"), (Strings{"mlx5_1", "cxgb4_0"}));
    EXPECT_EQ(usable("mlx5_1:2,ib0"), Strings{"mlx5_0"});
    EXPECT_EQ(usable("mlx5*"), (Strings{"mlx5_0", "mlx5_1"}));
    EXPECT_EQ(usable("10.0.2.0/24,FD00:1::/32"), (Strings{"mlx5_1", "cxgb4_0"}));
    EXPECT_EQ(usable("", "mlx5_0:1"), (Strings{"mlx5_1", "cxgb4_0"}));
    EXPECT_EQ(usable("", "10.0.0.0/21"), Strings{"mlx5_0"});
    EXPECT_EQ(reason(roce()), "left out by btl_rdma_if_exclude");
}

TEST_F(PortChoice, VlanIsChosenByInterfaceOrSubnet) {
    settings.if_include = "eth1.5,eth2.6";
    EXPECT_EQ(addresses(roce()), (Strings{"10.0.5.1 eth1.5 11", "fe80::1 eth1.5 13"}));
    EXPECT_EQ(addresses(iwarp()), Strings{"10.0.6.1 eth2.6 0"});
    settings.if_include = "10.0.5.0/24";
    EXPECT_EQ(addresses(roce()), Strings{"10.0.5.1 eth1.5 11"});
    usable("", "10.0.1.0/24");
    EXPECT_EQ(addresses(roce()), (Strings{"10.0.5.1 eth1.5 11", "fe80::1 eth1.5 13"}));
}

TEST_F(PortChoice, BadListsGiveParameterValueAndChoices) {
    EXPECT_PRED2(mentions, complaint([] { PortFilter("eth1", "eth2"); }),
                 (Strings{"if_include", "if_exclude", "eth1", "eth2"}));
    for (const char* bad :
         {"mlx5_0:", "mlx5_0:0", "mlx5_0:x", "mlx5_0:1:1", ":1", "10.0.0.0/33", "10.0.1", "a;b"}) {
        EXPECT_PRED2(mentions, complaint([&] { PortFilter(bad, ""); }),
                     (Strings{"btl_rdma_if_include", bad, "allowed"}));
    }
    for (const char* absent : {"mlx9_9", "mlx5_1:2", "eno1", "172.16.0.0/12"}) {
        EXPECT_PRED2(mentions, complaint([&] { warning(absent); }), (Strings{absent, "mlx5_1:1 (eth1, "}));
    }
}

TEST_F(PortChoice, UnknownNameBesideKnownOnesIsAWarning) {
    EXPECT_PRED2(mentions, warning("mlx5_1,mlx9_9"), Strings{"Ignoring mlx9_9"});
    EXPECT_PRED2(mentions, warning("", "mlx9_9"), (Strings{"btl_rdma_if_exclude", "Ignoring mlx9_9"}));
    EXPECT_EQ(warning("mlx5_1,mlx9*"), "none");
    EXPECT_EQ(warning("", "eno1,172.16.0.0/12"), "none");
    EXPECT_EQ(warning(""), "none");
}

#endif

}  // namespace
}  // namespace btl_rdma
