#include "btl_rdma/fabric/port.hpp"

#include <algorithm>
#include <bit>

namespace btl_rdma {
namespace {

constexpr std::size_t kPrefixBytes = 8;

}  // namespace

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

std::string Device::sysfs_root() const {
    const std::string directory = context->device->ibdev_path;
    return directory.substr(0, directory.rfind("/class/"));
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
    return std::equal(one.begin(), one.begin() + kPrefixBytes, other.begin());
}

bool has_default_prefix(const Gid& gid) { return in_same_subnet(gid, Gid{0xfe, 0x80}); }

Gid with_prefix_of(const Gid& neighbour, Gid gid) {
    std::copy_n(neighbour.begin(), kPrefixBytes, gid.begin());
    return gid;
}

int speed_class(std::uint64_t speed, std::uint64_t fastest) {
    if (is_much_slower(speed, fastest)) return 1 + static_cast<int>(std::bit_width(fastest / speed));
    return 2 * speed >= fastest ? 0 : 1;
}

}  // namespace btl_rdma
