#include "connect/itinerary.hpp"

#include <gtest/gtest.h>

namespace btl_rdma::cpc {
namespace {

int refusals_until_given_up(PortKind kind) {
    Fabric fabric;
    fabric.ports.emplace_back().kind = kind;
    Itinerary itinerary(fabric, nullptr, {Way{}});
    int refusals = 0;
    for (; !itinerary.verdict() && refusals < 100; ++refusals) itinerary.note(Setback::kNobodyListens, "");
    return refusals;
}

TEST(Itinerary, IsSlowerToTakeAnIwarpPeerForDead) {
    EXPECT_EQ(refusals_until_given_up(PortKind::kRoce), 2);
    EXPECT_EQ(refusals_until_given_up(PortKind::kIwarp), 8);
}

}  // namespace
}  // namespace btl_rdma::cpc
