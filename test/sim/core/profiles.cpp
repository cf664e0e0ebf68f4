#include "test/sim/core/profiles.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint32_t kMellanox = 0x02c9;

// btl/openib has tuned settings for this part.
constexpr Model kIb{.link = Link::kInfiniband,
                    .vendor = kMellanox,
                    .part = 4099,
                    .gigabits = 100,
                    .limits = {16384, kMaxScatter, kMaxScatter, 512, 1 << 20, 16, true}};
constexpr Model kRoce{.link = Link::kRoce, .limits = {8192, 8, 8, 128, 32767, 8, false}};
constexpr Model kSmallIwarp{.link = Link::kIwarp, .gigabits = 25, .limits = {4096, 4, 1, 0, 65535, 4, true}};

constexpr Model mlx5(Link link, uint32_t part, uint32_t gigabits) {
    return {.link = link,
            .vendor = kMellanox,
            .part = part,
            .gigabits = gigabits,
            .limits = {32768, kMaxScatter, kMaxScatter, 512, (1 << 22) - 1, 16, true}};
}
constexpr Model kConnectX7 = mlx5(Link::kInfiniband, 4129, 400);
constexpr Model kConnectX4Lx = mlx5(Link::kRoce, 4117, 1);

void without_ip(Options& options) { options.no_ipoib = options.no_umad = true; }

void fat_node(Options& options) {
    if (options.rails == 0) options.rails = kMaxRails;
    options.one_prefix = options.two_sockets = true;
}

constexpr Profile kProfiles[] = {
    {.name = "ib", .rails = {&kIb}},
    {.name = "ib-no-ip", .rails = {&kIb}, .imply = without_ip},
    {.name = "roce", .rails = {&kRoce}},
    {.name = "iwarp-small", .rails = {&kSmallIwarp}},
    {.name = "mixed", .rails = {&kIb, &kRoce, &kSmallIwarp}},
    {.name = "fat-node", .rails = {&kConnectX7}, .management = &kConnectX4Lx, .imply = fat_node},
};

}  // namespace

std::span<const Profile> profiles() { return kProfiles; }

}  // namespace btl_rdma::sim
