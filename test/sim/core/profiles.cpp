// The drivers named here are those of rdma-core's providers/ and of Linux's drivers/infiniband/hw/. Where a
// driver takes a limit from its firmware, the value here is a plausible one.
#include "test/sim/core/profiles.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint32_t kMellanox = 0x02c9;
constexpr uint32_t kExtendedVerbs = kExtendedQp | kExtendedCq | kThreadDomains;

// The first three are no real adapters: each has what is hardest to cope with on its kind of link.
// btl/openib has tuned settings for this part.
constexpr Model kIb{.link = Link::kInfiniband,
                    .vendor = kMellanox,
                    .part = 4099,
                    .gigabits = 100,
                    .limits = {16384, kMaxScatter, kMaxScatter, 512, 1 << 20, 16, 32767},
                    .traits = kAtomics | kExtendedVerbs | kLosesSharedReceives};
// Its LID is there to mislead code that takes a LID for InfiniBand.
constexpr Model kRoce{.link = Link::kRoce,
                      .limits = {8192, 8, 8, 128, 32767, 8, 0},
                      .traits = kAtomics | kExtendedVerbs | kShortReads,
                      .ethernet_lid = 7};
constexpr Model kSmallIwarp{.link = Link::kIwarp,
                            .gigabits = 25,
                            .limits = {4096, 4, 1, 0, 65535, 4, 4096},
                            .traits = kRefusesExcessReads | kLosesSharedReceives};

// From mlx5/verbs.c and mlx5/srq.c.
constexpr Model mlx5(Link link, uint32_t part, uint32_t gigabits) {
    return {.link = link,
            .vendor = kMellanox,
            .part = part,
            .gigabits = gigabits,
            .limits = {32768, kMaxScatter, kMaxScatter, 512, (1 << 22) - 1, 16, 32767},
            .traits = kAtomics | kExtendedVerbs};
}
constexpr Model kConnectX7 = mlx5(Link::kInfiniband, 4129, 400);
constexpr Model kConnectX6Function = mlx5(Link::kInfiniband, 4124, 200);
constexpr Model kConnectX5 = mlx5(Link::kInfiniband, 4119, 100);
constexpr Model kConnectX5Ethernet = mlx5(Link::kRoce, 4119, 100);
constexpr Model kConnectX4Lx = mlx5(Link::kRoce, 4117, 1);

// A BCM57508, from bnxt_re/verbs.c, bnxt_re/main.c and the kernel's bnxt_re/qplib_sp.c.
constexpr Model kBroadcom{.link = Link::kRoce,
                          .vendor = 0x14e4,
                          .part = 0x1750,
                          .gigabits = 200,
                          .limits = {65406, 6, 6, 96, (1 << 20) - 1, 126, 65535},
                          .traits = kAtomics | kExtendedQp | kLateFlags};

// An E810, from irdma/uverbs.c, irdma/user.h and the kernel's irdma/verbs.c, icrdma_hw.h and cm.h.
constexpr Model kIntel{.link = Link::kIwarp,
                       .vendor = 0x8086,
                       .part = 0x1592,
                       .gigabits = 100,
                       .limits = {4063, 13, 13, 101, (1 << 20) - 2, 127, 0},
                       .traits = kExtendedCq | kRefusesPortZero,
                       .ethernet_lid = 1,
                       .request_seconds = 360};

// A T6, from cxgb4/qp.c, cxgb4/t4.h and the kernel's cxgb4/provider.c and cm.c.
constexpr Model kChelsio{.link = Link::kIwarp,
                         .vendor = 0x1425,
                         .part = 0x6407,
                         .gigabits = 100,
                         .limits = {8190, 4, 1, 280, 65518, 32, 8190},
                         .traits = kMergesWriteAndSend,
                         .request_seconds = 60};

// From mana/cq.c, mana/qp.c, mana/wr.c and the kernel's mana/main.c.
constexpr Model kMana{.link = Link::kRoce,
                      .vendor = 0x1414,
                      .part = 3,
                      .gigabits = 100,
                      .limits = {16384, 15, 15, UINT32_MAX, 16384, 16, 0},
                      .traits = kRoceV2Only | kNoSolicitedArming | kNoMessageLimit | kIgnoresInline};

void without_ip(Options& options) { options.no_ipoib = options.no_umad = true; }
void hardware(Options& options) { options.charge_queues = true; }

void virtual_function(Options& options) {
    hardware(options);
    options.grh_required = options.in_namespace = options.no_ipoib = true;
}

void fat_node(Options& options) {
    hardware(options);
    if (options.rails == 0) options.rails = kMaxRails;
    options.one_prefix = options.two_sockets = true;
}

void connectx(Options& options) {
    hardware(options);
    options.connectx = true;
}

constexpr Profile kProfiles[] = {
    {.name = "ib", .rails = {&kIb}},
    {.name = "ib-no-ip", .rails = {&kIb}, .imply = without_ip},
    {.name = "roce", .rails = {&kRoce}},
    {.name = "iwarp-small", .rails = {&kSmallIwarp}},
    {.name = "mixed", .rails = {&kIb, &kRoce, &kSmallIwarp}},
    {.name = "broadcom", .rails = {&kBroadcom}, .imply = hardware},
    {.name = "intel-iwarp", .rails = {&kIntel}, .imply = hardware},
    {.name = "chelsio", .rails = {&kChelsio}, .imply = hardware},
    {.name = "mana", .rails = {&kMana}, .imply = hardware},
    {.name = "sriov-ib", .rails = {&kConnectX6Function}, .imply = virtual_function},
    {.name = "fat-node", .rails = {&kConnectX7}, .management = &kConnectX4Lx, .imply = fat_node},
    {.name = "connectx", .rails = {&kConnectX5}, .imply = connectx},
    {.name = "connectx-roce", .rails = {&kConnectX5Ethernet}, .imply = connectx},
};

}  // namespace

std::span<const Profile> profiles() { return kProfiles; }

Model adapted(Model model, const Options& options) {
    if (options.soft_roce && model.link == Link::kRoce && !options.connectx) {
        model = kRoce;
        model.vendor = 0xffffff;
        model.limits.srq_depth = model.limits.queue_depth;
        model.traits |= kLosesSharedReceives;
    }
    if (options.no_srq) model.limits.srq_depth = 0;
    if (options.plain_verbs) model.traits &= ~kExtendedVerbs;
    if (options.no_solicited) model.traits |= kNoSolicitedArming;
    return model;
}

}  // namespace btl_rdma::sim
