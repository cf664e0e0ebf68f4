#include "connect/path_list.hpp"

#include <gtest/gtest.h>

namespace btl_rdma::cpc {
namespace {

int refusals_until_given_up(PortKind kind) {
    Fabric fabric;
    fabric.ports.emplace_back().kind = kind;
    PathList path_list(fabric, nullptr, {Path{}});
    int refusals = 0;
    for (; !path_list.verdict() && refusals < 100; ++refusals)
        path_list.note(AttemptError::kNobodyListens, "");
    return refusals;
}

TEST(PathList, IsSlowerToTakeAnIwarpPeerForDead) {
    EXPECT_EQ(refusals_until_given_up(PortKind::kRoce), 2);
    EXPECT_EQ(refusals_until_given_up(PortKind::kIwarp), 8);
}

}  // namespace
}  // namespace btl_rdma::cpc
