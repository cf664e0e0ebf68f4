#include "connect/sa/path_mad.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

namespace btl_rdma::sa {
namespace {

constexpr std::size_t kHeaderBytes = offsetof(umad_sa_packet, data);

// The bits of a path record's component mask, which rdma-core's installed headers do not name.
constexpr std::uint64_t kByDestination = 1 << 2;
constexpr std::uint64_t kBySource = 1 << 3;
constexpr std::uint64_t kByReversible = 1 << 11;
constexpr std::uint64_t kByPathCount = 1 << 12;
constexpr std::uint64_t kByPkey = 1 << 13;

// The SA's own status codes lie in the upper byte of a MAD's status.
constexpr std::uint16_t mad_status(unsigned sa_status) { return sa_status << 8; }

bool is_usable(const ibv_path_record& record) {
    const int mtu = umad_sa_get_rate_mtu_or_life(record.mtu);
    return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 && record.dlid != 0;
}

PathAnswer failed(PathAnswer answer, PathAnswer::Status status, std::string fault) {
    answer.status = status;
    answer.fault = std::move(fault);
    return answer;
}

}  // namespace

umad_sa_packet encode(const PathQuery& query) {
    ibv_path_record wanted{};
    wanted.dgid = std::bit_cast<ibv_gid>(query.destination.value_or(Gid{}));
    wanted.sgid = std::bit_cast<ibv_gid>(query.source);
    wanted.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
    wanted.pkey = htobe16(query.pkey);

    umad_sa_packet packet{};
    packet.mad_hdr.base_version = UMAD_BASE_VERSION;
    packet.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
    packet.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
    packet.mad_hdr.method = UMAD_SA_METHOD_GET_TABLE;
    packet.mad_hdr.tid = htobe64(query.transaction);
    packet.mad_hdr.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC);
    packet.comp_mask = htobe64(kBySource | kByReversible | kByPathCount | kByPkey |
                               (query.destination ? kByDestination : 0));
    std::memcpy(packet.data, &wanted, sizeof wanted);
    return packet;
}

PathAnswer parse_answer(std::span<const std::uint8_t> bytes) {
    using Status = PathAnswer::Status;
    // A query that timed out comes back cut short. Its transaction ID is still needed.
    umad_sa_packet packet{};
    std::copy_n(bytes.begin(), std::min(bytes.size(), kHeaderBytes),
                reinterpret_cast<std::uint8_t*>(&packet));
    const umad_hdr& header = packet.mad_hdr;
    PathAnswer answer;
    answer.transaction = static_cast<std::uint32_t>(be64toh(header.tid));
    if (bytes.size() < kHeaderBytes || header.mgmt_class != UMAD_CLASS_SUBN_ADM ||
        header.method != UMAD_SA_METHOD_GET_TABLE_RESP || be16toh(header.attr_id) != UMAD_SA_ATTR_PATH_REC) {
        return failed(answer, Status::kFailed, "its answer is not a table of paths");
    }
    const std::uint16_t status = be16toh(header.status);
    if ((status & UMAD_STATUS_BUSY) != 0 || status == mad_status(UMAD_SA_STATUS_NO_RESOURCES))
        return failed(answer, Status::kTryAgain, "it is busy");
    const bool is_empty =
        status == mad_status(UMAD_SA_STATUS_NO_RECORDS) || status == mad_status(UMAD_SA_STATUS_INVALID_GID);
    if (status != UMAD_STATUS_SUCCESS && !is_empty)
        return failed(answer, Status::kFailed, "it answered with status " + hex_text(status));

    answer.status = Status::kAnswered;
    const std::size_t stride = std::size_t{be16toh(packet.attr_offset)} * 8;
    if (is_empty || stride == 0) return answer;
    PathRecord path;
    if (stride < sizeof path.raw) return failed(answer, Status::kFailed, "its records are too short");
    for (std::size_t at = kHeaderBytes; at + sizeof path.raw <= bytes.size(); at += stride) {
        std::memcpy(&path.raw, &bytes[at], sizeof path.raw);
        if (is_usable(path.raw)) answer.paths.push_back(path);
    }
    return answer;
}

}  // namespace btl_rdma::sa
