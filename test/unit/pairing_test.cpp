// Which ports pair up, for each way in which two hosts may be wired.
#include "btl_rdma/fabric/pairing.hpp"

#include <gtest/gtest.h>
#include <net/if.h>

#include <algorithm>
#include <random>

#include "btl_rdma/fabric/host/locality.hpp"
#include "btl_rdma_config.h"

#if BTL_RDMA_HAVE_HWLOC
#include <hwloc.h>
#endif

namespace btl_rdma {
namespace {

using Strings = std::vector<std::string>;
using Host = std::vector<Port>;

IpAddress ip(const std::string& text) { return IpAddress::parse(text).value_or(IpAddress{}); }

Port port(PortKind kind, const std::string& device, const Strings& addresses) {
    Port made;
    made.device_name = device;
    made.number = 1;
    made.kind = kind;
    made.megabits_per_second = 100000;
    for (const std::string& address : addresses) made.addresses.push_back(ip(address));
    made.bindings.resize(addresses.size());
    return made;
}
Port roce(const std::string& device, const Strings& addresses) {
    return port(PortKind::kRoce, device, addresses);
}
Port iwarp(const std::string& device, const Strings& addresses) {
    return port(PortKind::kIwarp, device, addresses);
}
Port infiniband(const std::string& device, const char* gid, std::uint16_t pkey = 0xffff) {
    Port made = port(PortKind::kInfiniBand, device, {});
    made.gid = ip(gid).bytes;
    made.pkey = pkey;
    return made;
}

bool no_route(const IpAddress&, unsigned, const IpAddress&) { return false; }
// Rail R of host H is 10.R.H.0/24, and each rail has its own router.
bool route_along_rail(const IpAddress& source, unsigned, const IpAddress& destination) {
    return source.bytes[13] == destination.bytes[13];
}

std::vector<Route> routes(const Host& here, const Host& there, const PairingOptions& options) {
    return pair_ports(here, std::vector<PortDescription>(there.begin(), there.end()), options);
}

// "a-b" for a rail, "(a-b)" for a fallback.
Strings pairs(const Host& here, const Host& there, const PairingOptions& options = {.has_route = no_route}) {
    Strings found;
    for (const Route& route : routes(here, there, options)) {
        const std::string names =
            here[route.local_port].device_name + "-" + there[route.remote_port].device_name;
        found.push_back(route.is_rail ? names : "(" + names + ")");
    }
    return found;
}

std::string first_addresses(const Host& here, const Host& there) {
    const Route route = routes(here, there, {.has_route = no_route}).at(0);
    return here[route.local_port].addresses[route.local_address].to_string() + " " +
           there[route.remote_port].addresses[route.remote_address].to_string();
}

TEST(Pairing, AddressesMatchWhateverTheirPlace) {
    EXPECT_EQ(first_addresses({roce("a", {"10.0.7.1/24", "10.0.1.1/24"})},
                              {roce("x", {"10.0.1.2/24", "10.0.9.2/24"})}),
              "10.0.1.1 10.0.1.2");
}

TEST(Pairing, Ipv6Only) {
    EXPECT_EQ(first_addresses({roce("a", {"fd00:1::1/64", "fe80::1/64"})},
                              {roce("x", {"fd00:1::2/64", "fe80::2/64"})}),
              "fd00:1::1 fd00:1::2");
}

TEST(Pairing, LinkLocalOnlyPrefersLikeNamesAndKeepsTheRest) {
    EXPECT_EQ(pairs({roce("a", {"fe80::1/64"}), roce("b", {"fe80::2/64"})},
                    {roce("b", {"fe80::3/64"}), roce("a", {"fe80::4/64"})}),
              (Strings{"a-a", "b-b", "(a-b)", "(b-a)"}));
}

TEST(Pairing, VlanOnOneHostMeetsTheSameVlan) {
    EXPECT_EQ(first_addresses({roce("a", {"10.0.5.1/24"})}, {roce("x", {"10.0.1.2/24", "10.0.5.2/24"})}),
              "10.0.5.1 10.0.5.2");
}

TEST(Pairing, DifferentSubnetsNeedARoute) {
    const Host here{roce("a", {"10.1.1.1/24"}), roce("b", {"10.2.1.1/24"})};
    const Host there{roce("x", {"10.2.2.1/24"}), roce("y", {"10.1.2.1/24"})};
    EXPECT_EQ(pairs(here, there), Strings{});
    EXPECT_EQ(pairs(here, there, {.has_route = route_along_rail}), (Strings{"a-y", "b-x"}));
}

TEST(Pairing, RouteBeatsLinkLocal) {
    const Host here{roce("a", {"10.1.1.1/24", "fe80::1/64"})};
    const Host there{roce("x", {"10.1.2.1/24", "fe80::2/64"})};
    EXPECT_EQ(routes(here, there, {.has_route = route_along_rail}).at(0).local_address, 0);
    EXPECT_EQ(first_addresses(here, there), "fe80::1 fe80::2");
}

TEST(Pairing, DevicesInOppositeOrder) {
    EXPECT_EQ(pairs({roce("a", {"10.0.1.1/24"}), roce("b", {"10.0.2.1/24"})},
                    {roce("a", {"10.0.2.2/24"}), roce("b", {"10.0.1.2/24"})}),
              (Strings{"a-b", "b-a"}));
}

TEST(Pairing, PortWithoutAddressOrPeerIsNoRail) {
    const Host here{roce("a", {"fe80::1/64"}), roce("b", {"10.0.9.1/24", "fe80::2/64"}),
                    roce("c", {"10.0.1.1/24", "fe80::3/64"})};
    EXPECT_EQ(pairs(here, {roce("x", {"10.0.1.2/24", "fe80::4/64"})}), Strings{"c-x"});
    EXPECT_EQ(pairs(here, {roce("a", {"fe80::5/64"}), roce("x", {"10.0.1.2/24", "fe80::4/64"})}),
              (Strings{"c-x", "(a-a)", "(b-a)"}));
}

TEST(Pairing, TwoPortsInOneSubnetMakeTwoRails) {
    const Host here{roce("a", {"10.0.1.1/24"}), roce("b", {"10.0.1.2/24"})};
    EXPECT_EQ(pairs(here, {roce("a", {"10.0.1.3/24"}), roce("b", {"10.0.1.4/24"})}),
              (Strings{"a-a", "b-b", "(a-b)", "(b-a)"}));
    EXPECT_EQ(pairs(here, {roce("b", {"10.0.1.4/24"})}), (Strings{"b-b", "(a-b)"}));
}

TEST(Pairing, DifferentMtusStillPair) {
    Host here{roce("a", {"10.0.1.1/24"})};
    here[0].mtu = IBV_MTU_4096;
    EXPECT_EQ(pairs(here, {roce("x", {"10.0.1.2/24"})}), Strings{"a-x"});
}

TEST(Pairing, KindsNeverMix) {
    const Host both{roce("r", {"10.0.1.1/24"}), iwarp("w", {"10.0.1.1/24"})};
    EXPECT_EQ(pairs(both, {iwarp("w", {"10.0.1.2/24"})}), Strings{"w-w"});
    EXPECT_EQ(pairs({roce("r", {"10.0.1.1/24"})}, {iwarp("w", {"10.0.1.2/24"})}), Strings{});
}

TEST(Pairing, KindsAreRailsOnlyOnSeparateWires) {
    EXPECT_EQ(pairs({roce("r", {"10.0.1.1/24"}), iwarp("w", {"10.0.1.1/24"})},
                    {roce("r", {"10.0.1.2/24"}), iwarp("w", {"10.0.1.2/24"})}),
              (Strings{"r-r", "(w-w)"}));
    EXPECT_EQ(pairs({roce("r", {"10.0.1.1/24"}), iwarp("w", {"10.0.2.1/24"})},
                    {roce("r", {"10.0.1.2/24"}), iwarp("w", {"10.0.2.2/24"})}),
              (Strings{"r-r", "w-w"}));
}

TEST(Pairing, AddressThatBothHostsHoldIsNotUsed) {
    EXPECT_EQ(first_addresses({iwarp("a", {"172.17.0.1/16", "10.0.1.1/24"})},
                              {iwarp("x", {"172.17.0.1/16", "10.0.1.2/24"})}),
              "10.0.1.1 10.0.1.2");
}

TEST(Pairing, InfinibandStaysInItsSubnetIfItCan) {
    const Host here{infiniband("a", "fe80:0:0:1::1"), infiniband("b", "fe80:0:0:2::1")};
    EXPECT_EQ(pairs(here, {infiniband("a", "fe80:0:0:2::2"), infiniband("b", "fe80:0:0:3::2")}),
              Strings{"b-a"});
    EXPECT_EQ(pairs(here, {infiniband("b", "fe80:0:0:3::2")}), (Strings{"b-b", "(a-b)"}));
}

TEST(Pairing, InfinibandNeedsOneFullMemberOfOnePartition) {
    const Host limited{infiniband("a", "fe80::1", 0x0002)};
    EXPECT_EQ(pairs(limited, {infiniband("x", "fe80::2", 0x8002)}), Strings{"a-x"});
    EXPECT_EQ(pairs(limited, {infiniband("x", "fe80::2", 0x0002)}), Strings{});
    EXPECT_EQ(pairs(limited, {infiniband("x", "fe80::2", 0x8003)}), Strings{});
}

TEST(Pairing, OnOneHostEachPortLoopsBackUnlessForbidden) {
    const Host host{infiniband("i", "fe80::1"), roce("r", {"10.0.1.1/24"})};
    EXPECT_EQ(pairs(host, host, {.same_host = true, .has_route = no_route}), (Strings{"i-i", "r-r"}));
    EXPECT_EQ(pairs(host, host, {.same_host = true, .ethernet_loopback = false, .has_route = no_route}),
              Strings{"i-i"});
}

Host host_with_rails(int number, const Strings& devices) {
    Host host;
    for (const std::string& device : devices) {
        host.push_back(
            roce(device, {"10.0." + std::to_string(host.size()) + "." + std::to_string(number) + "/24"}));
    }
    return host;
}

TEST(Pairing, SeparateAdaptersComeFirst) {
    Host here = host_with_rails(1, {"a", "a", "b"});
    Host there = host_with_rails(2, {"a", "a", "b"});
    here[1].number = there[1].number = 2;
    EXPECT_EQ(pairs(here, there), (Strings{"a-a", "b-b", "a-a"}));
}

TEST(Pairing, RanksSpreadOverEqualRailsOnly) {
    Host here = host_with_rails(1, {"a", "b", "c"});
    const Host there = host_with_rails(2, {"a", "b", "c"});
    here[0].megabits_per_second = 25000;
    EXPECT_EQ(pairs(here, there, {.spread = 0, .has_route = no_route}), (Strings{"b-b", "c-c", "a-a"}));
    EXPECT_EQ(pairs(here, there, {.spread = 1, .has_route = no_route}), (Strings{"c-c", "b-b", "a-a"}));
}

TEST(Pairing, SpeedComesBeforeDistanceAndSubnet) {
    const auto host = [](const std::string& number) {
        Host ports{roce("slow", {"10.9.0." + number + "/24"}), roce("fast", {"10.1." + number + ".1/31"})};
        ports[0].megabits_per_second = 25000;
        ports[1].megabits_per_second = 400000;
        ports[1].distance = 2;
        return ports;
    };
    EXPECT_EQ(pairs(host("1"), host("2"), {.has_route = route_along_rail}),
              (Strings{"fast-fast", "(slow-slow)"}));
}

TEST(Pairing, LikeNamesBeatDistanceOnlyWhereNothingVouchesForTheCabling) {
    const auto first_pair = [](const std::string& prefix) {
        Host here{infiniband("a", (prefix + "::1").c_str()), infiniband("b", (prefix + "::2").c_str())};
        Host there{infiniband("a", (prefix + "::3").c_str()), infiniband("b", (prefix + "::4").c_str())};
        here[1].distance = there[0].distance = 2;
        return pairs(here, there).at(0);
    };
    EXPECT_EQ(first_pair("fe80"), "a-a");
    EXPECT_EQ(first_pair("fe80:0:0:7"), "a-b");
}

TEST(Pairing, APortThatIsDownPairsWhateverItsPrefixAndComesLast) {
    Host here{infiniband("a", "fe80::1"), infiniband("b", "fe80:0:0:2::1")};
    here[0].is_up = false;
    here[0].megabits_per_second = 2500;
    EXPECT_EQ(pairs(here, {infiniband("a", "fe80:0:0:1::2"), infiniband("b", "fe80:0:0:2::2")}),
              (Strings{"b-b", "a-a", "(a-b)"}));
}

Host random_host(std::mt19937& random, int number) {
    Host host;
    for (int i = 0, count = 1 + random() % 4; i < count; ++i) {
        const std::string own = std::to_string(10 * number + i);
        Strings addresses;
        if (random() % 4 != 0)
            addresses.push_back("10." + std::to_string(random() % 3) + "." + std::to_string(random() % 2) +
                                "." + own + "/24");
        addresses.push_back("fe80::" + own + "/64");
        host.push_back(
            port(random() % 3 != 0 ? PortKind::kRoce : PortKind::kIwarp, "d" + std::to_string(i), addresses));
        host.back().distance = random() % 2;
        host.back().megabits_per_second = 10000 << random() % 4;
        host.back().is_up = random() % 8 != 0;
    }
    std::shuffle(host.begin(), host.end(), random);
    return host;
}

TEST(Pairing, BothEndsAgreeOnEveryRouteAndItsRank) {
    std::mt19937 random(1);
    std::size_t total = 0;
    for (int round = 0; round < 2000; ++round) {
        const Host one = random_host(random, 1);
        const Host other = random_host(random, 2);
        const std::vector<Route> forth = routes(one, other, {.has_route = route_along_rail});
        const std::vector<Route> back = routes(other, one, {.has_route = route_along_rail});
        ASSERT_EQ(forth.size(), back.size()) << round;
        for (std::size_t i = 0; i < forth.size(); ++i, ++total) {
            ASSERT_TRUE(
                forth[i].local_port == back[i].remote_port && forth[i].remote_port == back[i].local_port &&
                forth[i].local_address == back[i].remote_address && forth[i].is_rail == back[i].is_rail)
                << round;
        }
    }
    EXPECT_GT(total, 2000U);
}

TEST(KernelRoutes, KnowWhichSourceReachesLoopback) {
    const unsigned loopback = if_nametoindex("lo");
    EXPECT_TRUE(kernel_has_route(ip("127.0.0.1"), loopback, ip("127.0.0.1")));
    EXPECT_FALSE(kernel_has_route(ip("192.0.2.1"), loopback, ip("127.0.0.1")));
    EXPECT_FALSE(kernel_has_route(ip("::1"), loopback, ip("127.0.0.1")));
}

#if BTL_RDMA_HAVE_HWLOC

std::vector<std::uint8_t> distances(const char* machine, const std::vector<int>& bound_to,
                                    const std::vector<int>& nodes) {
    hwloc_topology* topology = nullptr;
    EXPECT_EQ(hwloc_topology_init(&topology), 0);
    const Owner<hwloc_topology, hwloc_topology_destroy> owner(topology);
    EXPECT_EQ(hwloc_topology_set_synthetic(topology, machine), 0);
    EXPECT_EQ(hwloc_topology_load(topology), 0);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (const int cpu : bound_to) CPU_SET(cpu, &cpus);
    return distances_from(cpus, topology, nodes);
}

TEST(Locality, EachRankOnTwoSocketsPicksItsNearestAdapter) {
    for (int rank = 0; rank < 8; ++rank) {
        Host here = host_with_rails(1, {"a", "b"});
        Host there = host_with_rails(2, {"a", "b"});
        const std::vector<std::uint8_t> found = distances("package:2 [numa] core:4 pu:1", {rank}, {0, 1});
        for (std::size_t i = 0; i < found.size(); ++i) here[i].distance = found[i];
        const PairingOptions options{.spread = static_cast<std::uint32_t>(rank), .has_route = no_route};
        EXPECT_EQ(pairs(here, there, options), rank < 4 ? (Strings{"a-a", "b-b"}) : (Strings{"b-b", "a-a"}))
            << rank;
    }
}

TEST(Locality, OwnNodeThenOwnPackageThenElsewhere) {
    const char* machine = "package:2 group:2 [numa] core:2 pu:1";
    EXPECT_EQ(distances(machine, {2}, {0, 1, 2, 3, -1}), (std::vector<std::uint8_t>{1, 0, 2, 2, 1}));
    EXPECT_EQ(distances(machine, {0, 1, 2, 3, 4, 5, 6, 7}, {0, 3}), (std::vector<std::uint8_t>{0, 0}));
}

// The topology is loaded as in a job, with the filters that make that cheap.
TEST(Locality, TellsTheNodesOfOneSocketApart) {
    cpu_set_t before, first;
    ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &before)) ++cpu;
    CPU_ZERO(&first);
    CPU_SET(cpu, &first);
    ASSERT_EQ(sched_setaffinity(0, sizeof first, &first), 0);
    setenv("HWLOC_SYNTHETIC", ("package:1 group:2 [numa] pu:" + std::to_string(cpu + 1)).c_str(), 1);
    EXPECT_EQ(distances_from_here(std::vector{0, 1}), (std::vector<std::uint8_t>{0, 1}));
    unsetenv("HWLOC_SYNTHETIC");
    sched_setaffinity(0, sizeof before, &before);
}

#endif

}  // namespace
}  // namespace btl_rdma
