// What the command line of a run asks for. Plain data, since it is copied into the arena.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace btl_rdma::sim {

// Calls that can be made to fail.
enum class Call : uint8_t {
    kOpenDevice,
    kAllocPd,
    kRegMr,
    kCreateCq,
    kCreateSrq,
    kCreateQp,
    kModifyQp,
    kCreateId,
    kConnect,
    kAccept,
    // On a ConnectX, a request of a queue pair that is connected to itself.
    kLoopbackData,      // it completes, and nothing lands
    kLoopbackDoorbell,  // neither it nor a later one is heard of again
};
constexpr auto kCallNames = std::to_array<const char*>(
    {"open_device", "alloc_pd", "reg_mr", "create_cq", "create_srq", "create_qp", "modify_qp", "create_id",
     "connect", "accept", "loopback_data", "loopback_doorbell"});

struct Range {
    uint64_t first = 0;
    uint64_t last = 0;
    [[nodiscard]] bool holds(uint64_t number) const {
        return number >= first && number <= last && number != 0;
    }
};

struct Failure {
    double chance = 0;
    Range calls;  // these fail in each process; they count from 1
};

constexpr uint64_t kUnlimited = UINT64_MAX;
constexpr int kMaxHosts = 128;
constexpr int kMaxRails = 8;

struct Options {
    size_t profile = 0;
    uint64_t hosts = 2;
    uint64_t rails = 0;  // until the profile has had its say
    uint64_t ports = 1;
    uint64_t small_mtu_host = 0;
    uint64_t shallow_host = 0;
    bool one_subnet = false;
    bool one_prefix = false;
    bool one_adapter = false;
    bool two_sockets = false;
    bool no_ipoib = false;
    bool no_umad = false;
    bool routed = false;
    bool no_srq = false;
    bool plain_verbs = false;
    bool in_order = false;
    bool no_solicited = false;
    bool grh_required = false;
    bool in_namespace = false;
    bool soft_roce = false;
    bool old_kernel = false;
    bool no_dma_buf = false;
    bool peer_memory = false;
    bool bonded = false;
    bool host_routes = false;
    bool connectx =
        false;  // the stock libibverbs and libmlx5 run, over a model of the kernel and the adapter
    bool exact_bus = false;

    uint64_t seed = 1;
    bool scramble = false;
    bool lazy_writes = false;
    uint64_t latency_us = 0;
    double break_chance = 0;
    uint64_t max_breaks = kUnlimited;
    uint64_t corrupt = 0;
    Range corrupt_sizes{1, kUnlimited};
    uint64_t retry_ms = kUnlimited;
    uint64_t flaps = 0;
    uint64_t flap_ms = 200;

    double cm_lose = 0;
    double cm_late = 0;
    double cm_duplicate = 0;
    uint64_t cm_timeout_ms = kUnlimited;  // unless given, it depends on the device
    uint64_t block_resolve_ms = 0;
    uint64_t block_route_ms = 0;
    uint64_t create_qp_ms = 0;
    bool lose_rtu = false;
    bool port_mapper_silent = false;
    Range drop_tcp;

    std::array<Failure, kCallNames.size()> failures{};
    uint64_t qp_limit = kUnlimited;
    uint64_t device_qps = 1 << 17;
    uint64_t memlock = kUnlimited;
    bool memlock_rlimit = false;
    bool charge_queues = false;

    bool path_sl = false;
    uint64_t sa_paths = 0;
    uint64_t sa_busy = 0;
    uint64_t sa_silent = 0;

    uint64_t timeout = 0;
    bool counts = false;
    bool no_leaks = false;
    bool verbose = false;
};

}  // namespace btl_rdma::sim
