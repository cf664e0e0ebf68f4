#include "connect/sa/path_record.hpp"

#include <arpa/inet.h>
#include <endian.h>

#include <array>
#include <bit>
#include <cstdio>

namespace btl_rdma::sa {
namespace {

// The MTU and the rate share their bytes with a selector, which matters only in a query. libibumad has this
// mask too, but a build need not have that library.
constexpr std::uint8_t kWithoutSelector = 0x3f;

}  // namespace

Gid PathRecord::destination() const { return std::bit_cast<Gid>(raw.dgid); }
Gid PathRecord::source() const { return std::bit_cast<Gid>(raw.sgid); }
std::uint16_t PathRecord::destination_lid() const { return be16toh(raw.dlid); }
std::uint16_t PathRecord::source_lid() const { return be16toh(raw.slid); }
std::uint32_t PathRecord::flow_label() const { return be32toh(raw.flowlabel_hoplimit) >> 8 & 0xfffff; }
std::uint8_t PathRecord::hop_limit() const { return be32toh(raw.flowlabel_hoplimit) & 0xff; }
std::uint8_t PathRecord::traffic_class() const { return raw.tclass; }
std::uint16_t PathRecord::pkey() const { return be16toh(raw.pkey); }
std::uint8_t PathRecord::service_level() const { return be16toh(raw.qosclass_sl) & 0xf; }
ibv_mtu PathRecord::mtu() const { return static_cast<ibv_mtu>(raw.mtu & kWithoutSelector); }
std::uint8_t PathRecord::rate() const { return raw.rate & kWithoutSelector; }

std::string gid_text(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::string hex_text(std::uint16_t value) {
    std::array<char, sizeof "0xffff"> text{};
    std::snprintf(text.data(), text.size(), "0x%04x", value);
    return text.data();
}

std::string to_string(const PathRecord& path) {
    return gid_text(path.destination()) + " lid " + std::to_string(path.destination_lid()) + " from lid " +
           std::to_string(path.source_lid()) + " pkey " + hex_text(path.pkey()) + " sl " +
           std::to_string(path.service_level()) + " mtu " + std::to_string(bytes_of_mtu(path.mtu())) +
           " rate " + std::to_string(path.rate());
}

}  // namespace btl_rdma::sa
