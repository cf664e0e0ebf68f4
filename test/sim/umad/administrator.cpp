#include "test/sim/umad/administrator.hpp"

#include <infiniband/sa.h>

#include <algorithm>

namespace btl_rdma::sim {
namespace {

// Bits of a path query's component mask.
constexpr uint64_t kByTargetGid = 1 << 2;
constexpr uint64_t kBySourceGid = 1 << 3;
constexpr uint64_t kByTargetLid = 1 << 4;
constexpr uint64_t kBySourceLid = 1 << 5;
constexpr uint64_t kByPathCount = 1 << 12;
constexpr uint64_t kByPkey = 1 << 13;
constexpr uint64_t kByServiceLevel = 1 << 15;

constexpr uint16_t sa_status(int code) { return code << 8; }

struct Query {
    uint64_t mask;
    ibv_path_record wanted;

    bool matches(const Port& port, uint64_t by_gid, const ibv_gid& gid, uint64_t by_lid, __be16 lid) const {
        return port.device->link == Link::kInfiniband && port.up &&
               (!(mask & by_gid) || find_gid(port, gid) >= 0) &&
               (!(mask & by_lid) || port.lid == be16toh(lid));
    }
    uint16_t pkey() const { return mask & kByPkey ? be16toh(wanted.pkey) : 0xffff; }
};

ibv_path_record path_between(const Port& from, const Port& to, const Query& query) {
    ibv_path_record path{};
    path.sgid = from.gids[0].value;
    path.dgid = to.gids[0].value;
    path.slid = htobe16(from.lid);
    path.dlid = htobe16(to.lid);
    // A hop limit tells the kernel to add a global route header.
    path.flowlabel_hoplimit = htobe32(needs_router(from, to) ? 0xff : requires_grh(from));
    path.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE;
    path.pkey = htobe16(query.pkey());
    if (query.mask & kByServiceLevel) path.qosclass_sl = query.wanted.qosclass_sl & htobe16(0xf);
    if (options().path_sl) path.qosclass_sl = htobe16(service_level_of(from, to));
    path.mtu = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, std::min(from.mtu, to.mtu));
    path.rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, IBV_RATE_100_GBPS);
    path.packetlifetime = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, 18);
    return path;
}

// Paths to ports that do not exist go first, so that a table cut short lacks the ones that matter.
void pad(std::vector<ibv_path_record>& paths) {
    constexpr uint16_t kFirstSpareLid = 0x1000;
    if (paths.empty() || paths.size() >= options().sa_paths) return;
    const size_t spare = options().sa_paths - paths.size();
    paths.insert(paths.begin(), spare, ibv_path_record(paths.front()));
    for (size_t i = 0; i < spare; ++i) {
        paths[i].dlid = htobe16(kFirstSpareLid + i);
        paths[i].dgid.global.interface_id = htobe64(0x0300000000000000ULL + i);
    }
}

std::vector<ibv_path_record> find_paths(const Port& asker, const Query& query) {
    const ibv_path_record& wanted = query.wanted;
    const bool to_all = !(query.mask & (kByTargetGid | kByTargetLid));
    std::vector<ibv_path_record> paths;
    for (const Port& from : all_ports()) {
        if (from.network != asker.network || needs_router(asker, from)) continue;
        if (!query.matches(from, kBySourceGid, wanted.sgid, kBySourceLid, wanted.slid)) continue;
        for (const Port& to : all_ports()) {
            if (!query.matches(to, kByTargetGid, wanted.dgid, kByTargetLid, wanted.dlid)) continue;
            if (needs_router(from, to) && !(query.mask & kByTargetGid))
                continue;  // only a GID names another subnet
            if (has_path(from, to, query.pkey())) paths.push_back(path_between(from, to, query));
        }
    }
    if (to_all) pad(paths);
    return paths;
}

uint16_t look_up(const Port& asker, const umad_sa_packet& packet, std::vector<ibv_path_record>& paths) {
    const bool table = packet.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE;
    if (!table && packet.mad_hdr.method != UMAD_METHOD_GET) return UMAD_STATUS_METHOD_NOT_SUPPORTED;
    if (be16toh(packet.mad_hdr.attr_id) != UMAD_SA_ATTR_PATH_REC) return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    Query query{be64toh(packet.comp_mask), {}};
    memcpy(&query.wanted, packet.data, sizeof query.wanted);
    // The specification asks this of a table query, though OpenSM does not.
    if (table && (!(query.mask & (kBySourceGid | kBySourceLid)) || !(query.mask & kByPathCount))) {
        return sa_status(UMAD_SA_STATUS_INSUF_COMPS);
    }
    paths = find_paths(asker, query);
    if (table || paths.size() == 1) return UMAD_STATUS_SUCCESS;
    return sa_status(paths.empty() ? UMAD_SA_STATUS_NO_RECORDS : UMAD_SA_STATUS_TOO_MANY_RECORDS);
}

}  // namespace

std::vector<char> answer_query(const Port& asker, const umad_sa_packet& query, bool busy) {
    std::vector<ibv_path_record> paths;
    const uint16_t status = busy ? uint16_t{UMAD_STATUS_BUSY} : look_up(asker, query, paths);
    if (status != UMAD_STATUS_SUCCESS) paths.clear();
    {
        const Guard guard;
        fabric().sa_path_records += paths.size();
    }
    const bool segmented = status == UMAD_STATUS_SUCCESS && query.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE;
    const size_t bytes = paths.size() * sizeof(ibv_path_record);
    umad_sa_packet header = query;
    header.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
    header.mad_hdr.status = htobe16(status);
    header.attr_offset = htobe16(paths.empty() ? 0 : sizeof(ibv_path_record) / 8);
    header.rmpp_hdr = {};
    if (segmented) {
        constexpr uint8_t kData = 1;
        constexpr uint8_t kFirst = 2;
        constexpr uint8_t kLast = 4;
        constexpr size_t kClassHeaderBytes = 20;  // repeated in each segment
        const size_t segments = std::max<size_t>(1, (bytes + UMAD_LEN_SA_DATA - 1) / UMAD_LEN_SA_DATA);
        const uint8_t flags = UMAD_RMPP_FLAG_ACTIVE | kFirst | (segments == 1 ? kLast : 0);
        header.rmpp_hdr = {
            UMAD_RMPP_VERSION, kData, flags, 0, htobe32(1), htobe32(bytes + segments * kClassHeaderBytes)};
    }
    std::vector<char> answer(segmented ? kSaHeaderBytes + bytes : sizeof header);
    memcpy(answer.data(), &header, kSaHeaderBytes);
    if (bytes) memcpy(&answer[kSaHeaderBytes], paths.data(), bytes);
    return answer;
}

}  // namespace btl_rdma::sim
