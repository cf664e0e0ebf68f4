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

TEST(PathList, TriesTheRailsInEveryRoundAndTheCrossedPairsInTurn) {
    const Fabric fabric;
    std::vector<Path> paths(4);
    for (std::size_t index = 0; index < paths.size(); ++index) paths[index].route.remote_port = index;
    paths[1].turn = paths[2].turn = 1;
    paths[3].turn = 2;
    PathList path_list(fabric, nullptr, paths);
    std::vector<int> tried;
    for (; path_list.rounds() < 3; path_list.advance()) tried.push_back(path_list.path().route.remote_port);
    EXPECT_EQ(tried, (std::vector{0, 1, 2, 0, 3, 0, 1, 2}));
}

}  // namespace
}  // namespace btl_rdma::cpc
