#include "btl_rdma/report/recoveries.hpp"

#include <gtest/gtest.h>

namespace btl_rdma::report {
namespace {

using namespace std::chrono_literals;

Clock::time_point at(std::chrono::seconds since) { return Clock::time_point(since); }

Link link_to(const char* host) { return {"ib0:1", host, "ib1:1"}; }

TEST(Recoveries, WhatAnOutageCaughtIsAnEchoOnceTheLinkIsBack) {
    Recoveries recoveries;
    EXPECT_FALSE(recoveries.is_echo(link_to("n2"), at(1s), at(99s)));
    recoveries.note(link_to("n2"), at(100s));
    EXPECT_TRUE(recoveries.is_echo(link_to("n2"), at(1s), at(99s)));
    EXPECT_TRUE(recoveries.is_echo(link_to("n2"), at(99s), at(102s)));
    EXPECT_TRUE(recoveries.is_echo(link_to("n2"), at(1s), at(118s)));
    EXPECT_FALSE(recoveries.is_echo(link_to("n3"), at(1s), at(102s)));
}

TEST(Recoveries, ANewOutageIsNoEcho) {
    Recoveries recoveries;
    recoveries.note(link_to("n2"), at(100s));
    EXPECT_FALSE(recoveries.is_echo(link_to("n2"), at(100s), at(101s)));
    EXPECT_FALSE(recoveries.is_echo(link_to("n2"), at(1s), at(3600s)));
}

TEST(Recoveries, NoPeerIsBlamedForAnOutageOfTheOwnPort) {
    Recoveries recoveries;
    recoveries.note({"ib0:1"}, at(100s));
    EXPECT_TRUE(recoveries.is_echo(link_to("n2"), at(99s), at(102s)));
    EXPECT_FALSE(recoveries.is_echo(link_to("n2"), at(101s), at(103s)));
    EXPECT_FALSE(recoveries.is_echo({"ib1:1", "n2", "ib1:1"}, at(99s), at(102s)));
}

}  // namespace
}  // namespace btl_rdma::report
