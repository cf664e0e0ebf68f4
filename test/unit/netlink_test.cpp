// Routes and VLANs, as the real kernel reports them in a network namespace of the test's own.
#include <gtest/gtest.h>
#include <net/if.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <thread>

#include "btl_rdma/fabric/host/interfaces.hpp"
#include "btl_rdma/fabric/host/kernel_routes.hpp"

namespace btl_rdma {
namespace {

// Two rails, each one end of a veth pair whose other end lies in the same namespace.
constexpr const char* kTwoRails = R"(
    for n in 1 2; do
        ip link add name rail$n type veth peer name far$n
        ip link set dev rail$n up
        ip link set dev far$n up
        ip address add 10.1.$n.1/24 dev rail$n
        ip address add fd01:$n::1/64 dev rail$n nodad
    done)";

// Runs `check` on a thread in a new namespace with the two rails, once the shell commands have run there.
// Returns false if the user may not make a namespace, or the kernel lacks what the commands need.
bool in_own_network(const std::string& commands, const std::function<void()>& check) {
    bool is_set_up = false;
    std::thread([&] {
        const std::string script =
            std::string("set -e; PATH=$PATH:/usr/sbin:/sbin") + kTwoRails + "\n" + commands;
        is_set_up = unshare(CLONE_NEWNET) == 0 && std::system(script.c_str()) == 0;
        if (is_set_up) check();
    }).join();
    return is_set_up;
}

bool has_route(const char* source, const char* interface, const char* destination) {
    return kernel_has_route(IpAddress::parse(source).value_or(IpAddress{}), if_nametoindex(interface),
                            IpAddress::parse(destination).value_or(IpAddress{}));
}

TEST(OwnNetwork, OnlyTheRailWithARouteReachesTheDestination) {
    const char* routes = "ip route add 10.2.0.0/16 dev rail1; ip route add fd02::/32 via fd01:1::9";
    const auto check = [] {
        EXPECT_TRUE(has_route("10.1.1.1", "rail1", "10.2.0.1"));
        EXPECT_FALSE(has_route("10.1.2.1", "rail2", "10.2.0.1"));
        EXPECT_FALSE(has_route("10.1.1.1", "rail1", "10.3.0.1"));
        EXPECT_TRUE(has_route("fd01:1::1", "rail1", "fd02::1"));
        EXPECT_FALSE(has_route("fd01:2::1", "rail2", "fd02::1"));
        EXPECT_FALSE(has_route("fd01:1::1", "rail1", "fd03::1"));
    };
    if (!in_own_network(routes, check)) GTEST_SKIP() << "needs a network namespace with veth";
}

TEST(OwnNetwork, ASecondRailIsFoundByItsMetricOrItsRule) {
    const char* routes = R"(
        ip route add 10.2.0.0/15 via 10.1.1.9
        ip route add 10.2.0.0/15 via 10.1.2.9 metric 5
        ip route add 10.4.0.0/16 via 10.1.2.9 table 7
        ip rule add from 10.1.2.1 table 7
        ip route add fd02::/32 via fd01:1::9
        ip route add fd02::/32 via fd01:2::9 table 7
        ip -6 rule add from fd01:2::1 table 7)";
    const auto check = [] {
        EXPECT_TRUE(has_route("10.1.1.1", "rail1", "10.2.0.1"));
        EXPECT_TRUE(has_route("10.1.2.1", "rail2", "10.2.0.1"));
        EXPECT_TRUE(has_route("10.1.2.1", "rail2", "10.4.0.1"));
        EXPECT_FALSE(has_route("10.1.1.1", "rail1", "10.4.0.1"));
        EXPECT_TRUE(has_route("fd01:2::1", "rail2", "fd02::1"));
    };
    if (!in_own_network(routes, check)) GTEST_SKIP() << "needs a network namespace with veth and rules";
}

TEST(OwnNetwork, OnlyAVlanHasAParent) {
    const char* vlan =
        "ip link add link rail2 name rail2.7 type vlan id 7; ip address add 10.7.0.1/24 dev rail2.7";
    const auto check = [] {
        const std::vector<NetworkInterface> all = list_interfaces();
        EXPECT_EQ(std::ranges::count(all, "rail2.7", &NetworkInterface::name), 1);
        for (const NetworkInterface& each : all)
            EXPECT_EQ(each.vlan_parent, each.name == "rail2.7" ? if_nametoindex("rail2") : 0) << each.name;
    };
    if (!in_own_network(vlan, check)) GTEST_SKIP() << "needs a network namespace with veth and VLANs";
}

}  // namespace
}  // namespace btl_rdma
