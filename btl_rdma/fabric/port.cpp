#include "btl_rdma/fabric/port.hpp"

#include <algorithm>

namespace btl_rdma {

const char* to_string(PortKind kind) {
    switch (kind) {
        case PortKind::kInfiniBand:
            return "InfiniBand";
        case PortKind::kRoce:
            return "RoCE";
        case PortKind::kIwarp:
            return "iWARP";
    }
    return "unknown";
}

std::uint8_t Device::read_depth() const {
    constexpr int kMaxReadDepth = 16;
    return std::clamp(std::min(limits.max_qp_rd_atom, limits.max_qp_init_rd_atom), 0, kMaxReadDepth);
}

std::uint32_t Device::most_posted_reads(std::uint8_t agreed_depth) const {
    return capabilities.queues_excess_reads ? UINT32_MAX : std::max<std::uint32_t>(agreed_depth, 1);
}

std::string PortDescription::name() const { return device_name + ":" + std::to_string(number); }

bool in_same_subnet(const Gid& one, const Gid& other) {
    constexpr std::size_t kPrefixBytes = 8;
    return std::equal(one.begin(), one.begin() + kPrefixBytes, other.begin());
}

}  // namespace btl_rdma
