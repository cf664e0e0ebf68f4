#include "test/sim/adapter/wqe.hpp"

#include <netinet/ip.h>

#include <algorithm>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/core/wire.hpp"

namespace btl_rdma::sim {
namespace {

std::optional<ibv_wr_opcode> verbs_opcode(uint8_t opcode) {
    switch (opcode) {
        case MLX5_OPCODE_SEND:
            return IBV_WR_SEND;
        case MLX5_OPCODE_SEND_IMM:
            return IBV_WR_SEND_WITH_IMM;
        case MLX5_OPCODE_RDMA_WRITE:
            return IBV_WR_RDMA_WRITE;
        case MLX5_OPCODE_RDMA_WRITE_IMM:
            return IBV_WR_RDMA_WRITE_WITH_IMM;
        case MLX5_OPCODE_RDMA_READ:
            return IBV_WR_RDMA_READ;
        case MLX5_OPCODE_ATOMIC_CS:
            return IBV_WR_ATOMIC_CMP_AND_SWP;
        case MLX5_OPCODE_ATOMIC_FA:
            return IBV_WR_ATOMIC_FETCH_AND_ADD;
        default:
            return std::nullopt;
    }
}

// What a RoCE completion has in place of the service level.
enum HeaderKind : uint8_t { kGrh, kIpv6, kIpv4 };

HeaderKind header_kind(const Gid& source) {
    if (source.type != IBV_GID_TYPE_ROCE_V2) return kGrh;
    return source.value.global.subnet_prefix == 0 ? kIpv4 : kIpv6;
}

// RoCE v2 over IPv4 leaves the IP header in the last 20 bytes.
ibv_grh route_header(const Gid& source, const ibv_global_route& route) {
    ibv_grh header{};
    if (header_kind(source) == kIpv4) {
        iphdr ip{};
        ip.version = 4;
        ip.ihl = sizeof ip / 4;
        ip.ttl = route.hop_limit;
        ip.protocol = IPPROTO_UDP;
        memcpy(&ip.saddr, &source.value.raw[12], sizeof ip.saddr);
        memcpy(&ip.daddr, &route.dgid.raw[12], sizeof ip.daddr);
        memcpy(reinterpret_cast<char*>(&header + 1) - sizeof ip, &ip, sizeof ip);
    } else {
        constexpr uint8_t kTransportHeader = 0x1b;
        header = {htobe32(6U << 28), 0, kTransportHeader, route.hop_limit, source.value, route.dgid};
    }
    return header;
}

class Decoder {
  public:
    Decoder(const Qp& qp, std::span<const char> wqe) : qp_(qp), wqe_(wqe), header_(wqe.data()) {}

    Request& decode() {
        mlx5_wqe_ctrl_seg control{};
        take(control);
        ibv_send_wr& wr = draft_.wr;
        wr.imm_data = control.imm;
        if (control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) wr.send_flags |= IBV_SEND_SIGNALED;
        if (control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) wr.send_flags |= IBV_SEND_SOLICITED;
        if (header_.opcode == MLX5_OPCODE_NOP) {
            draft_.landed = true;
            return *make<Request>() = draft_;
        }
        if (!read_opcode() || !read_addresses() || !read_data()) return refused_request(IBV_WC_LOC_QP_OP_ERR);
        if (draft_.length > (qp_.type == IBV_QPT_UD ? mtu_bytes(qp_.port->mtu) : 1U << 30)) {
            broken(Rule::kPathMtu, "a message of %lu bytes is more than QP %#x can carry", draft_.length,
                   qp_.number);
            return refused_request(IBV_WC_LOC_LEN_ERR);
        }
        const bool all_inline = inline_length_ == draft_.length;
        if (all_inline) wr.send_flags |= IBV_SEND_INLINE;
        const size_t bytes = all_inline ? inline_length_ : wr.num_sge * sizeof(ibv_sge);
        Request& request = *make<Request>(bytes) = draft_;
        memcpy(request.gather(), all_inline ? static_cast<void*>(inline_.data()) : list_.data(), bytes);
        return request;
    }

  private:
    bool malformed(const char* problem) const {
        broken(Rule::kWqeFormat, "WQE %u of QP %#x %s", header_.index, qp_.number, problem);
        return false;
    }

    template <class Segment>
    bool take(Segment& out, size_t bytes = sizeof(Segment)) {
        if (offset_ + bytes > wqe_.size()) return malformed("is too short for its opcode");
        memcpy(&out, &wqe_[offset_], bytes);
        offset_ += bytes;
        return true;
    }

    bool read_opcode() {
        const auto opcode = verbs_opcode(header_.opcode);
        if (!opcode || header_.modifier != 0 || (qp_.type == IBV_QPT_UD && !is_send(*opcode)) ||
            (qp_.type != IBV_QPT_RC && fetches(*opcode))) {
            broken(Rule::kOpcode, "QP %#x cannot do opcode %#x with modifier %#x", qp_.number, header_.opcode,
                   header_.modifier);
            return false;
        }
        draft_.wr.opcode = *opcode;
        return true;
    }

    // The short form of an address vector is its first segment.
    bool read_address_vector() {
        mlx5_wqe_av vector{};
        if (!take(vector, kSegmentBytes)) return false;
        const bool extended = be32toh(vector.dqp_dct) & MLX5_EXTENDED_UD_AV;
        if (extended) {
            offset_ -= kSegmentBytes;
            if (!take(vector)) return false;
        }
        const uint32_t route = be32toh(vector.grh_gid_fl);
        const uint32_t qkey = be32toh(vector.key.qkey.qkey);
        ibv_ah_attr address{};
        address.dlid = be16toh(vector.rlid);
        address.is_global = is_ethernet(*qp_.port) || (route >> 30 & 1);
        address.grh.sgid_index = route >> 20 & 0xff;
        address.grh.hop_limit = vector.hop_limit;
        memcpy(&address.grh.dgid, vector.rgid, sizeof vector.rgid);
        if (address.grh.sgid_index >= kGidTableLength) return malformed("names a GID beyond the table");
        draft_.wr.wr.ud = {nullptr, be32toh(vector.dqp_dct) & 0xffffff, qkey >> 31 ? qp_.attr.qkey : qkey};
        draft_.datagram_port = destination(*qp_.port, address);
        draft_.datagram_global = address.is_global;
        const Gid& source = qp_.port->gids[address.grh.sgid_index];
        draft_.route_header = route_header(source, address.grh);
        draft_.datagram_level = is_ethernet(*qp_.port) ? header_kind(source) : vector.stat_rate_sl & 0xf;
        return true;
    }

    bool read_addresses() {
        ibv_send_wr& wr = draft_.wr;
        if (is_send(wr.opcode)) return qp_.type != IBV_QPT_UD || read_address_vector();
        mlx5_wqe_raddr_seg remote{};
        if (!take(remote)) return false;
        wr.wr.rdma = {be64toh(remote.raddr), be32toh(remote.rkey)};
        if (!is_atomic(wr.opcode)) return true;
        mlx5_wqe_atomic_seg operands{};
        if (!take(operands)) return false;
        const bool adds = wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
        wr.wr.atomic = {be64toh(remote.raddr), be64toh(adds ? operands.swap_add : operands.compare),
                        be64toh(operands.swap_add), be32toh(remote.rkey)};
        return true;
    }

    bool add_entry(const ibv_sge& entry, bool keyless) {
        if (entry.length == 0) return true;
        if (draft_.wr.num_sge == kMaxScatter) {
            broken(Rule::kScatterCount, "WQE %u of QP %#x has more than %d entries", header_.index,
                   qp_.number, kMaxScatter);
            return false;
        }
        draft_.keyless |= uint32_t{keyless} << draft_.wr.num_sge;
        list_[draft_.wr.num_sge++] = entry;
        draft_.length += entry.length;
        return true;
    }

    // Beside pointers, inline data is read where it lies, which may be round the end of the queue.
    bool read_inline(uint32_t length) {
        const SendRing& ring = *qp_.ring;
        const size_t start = offset_ + sizeof(mlx5_wqe_inl_data_seg);
        if (start + length > wqe_.size()) return malformed("ends before its inline data does");
        if (fetches(draft_.wr.opcode)) {
            broken(Rule::kInlineSize, "WQE %u of QP %#x fetches into inline data", header_.index, qp_.number);
            return false;
        }
        memcpy(&inline_[inline_length_], wqe_.data() + start, length);
        inline_length_ += length;
        offset_ = (start + length + kSegmentBytes - 1) / kSegmentBytes * kSegmentBytes;
        const uint32_t size = ring.entries * kWqeBlock;
        const uint32_t place = (header_.index * kWqeBlock + start) % size;
        const uint32_t before_end = std::min(length, size - place);
        return add_entry({ring.buffer + place, before_end, 0}, true) &&
               add_entry({ring.buffer, length - before_end, 0}, true);
    }

    bool read_data() {
        while (offset_ < wqe_.size()) {
            mlx5_wqe_data_seg segment{};
            memcpy(&segment, &wqe_[offset_], sizeof segment);
            const uint32_t count = be32toh(segment.byte_count);
            if (count == 0) return malformed("has a pointer with a length of 0, which stands for 2 GiB");
            if (count & MLX5_INLINE_SEG) {
                if (!read_inline(count & ~MLX5_INLINE_SEG)) return false;
            } else {
                offset_ += sizeof segment;
                if (!add_entry(decode_pointer(segment), false)) return false;
            }
        }
        return true;
    }

    const Qp& qp_;
    std::span<const char> wqe_;
    WqeHeader header_;
    size_t offset_ = 0;
    Request draft_{};
    std::array<ibv_sge, kMaxScatter> list_{};
    std::array<char, kLargestWqe> inline_{};
    size_t inline_length_ = 0;
};

}  // namespace

WqeHeader::WqeHeader(const void* wqe) {
    uint64_t word = 0;
    memcpy(&word, wqe, sizeof word);
    word = be64toh(word);
    modifier = word >> 56;
    index = word >> 40;
    opcode = word >> 32;
    qp_number = word >> 8 & 0xffffff;
    bytes = (word & 0xff) * kSegmentBytes;
}

bool read_blocks(const Qp& qp, uint16_t index, uint32_t blocks, char* out) {
    const SendRing& ring = *qp.ring;
    const size_t before_end = std::min(blocks, ring.entries - index % ring.entries);
    return read_memory(qp, ring.address_of(index), out, before_end * kWqeBlock) &&
           (before_end == blocks ||
            read_memory(qp, ring.buffer, out + before_end * kWqeBlock, (blocks - before_end) * kWqeBlock));
}

Request& decode_wqe(const Qp& qp, std::span<const char> wqe) { return Decoder(qp, wqe).decode(); }

Request& refused_request(ibv_wc_status status) {
    Request& request = *make<Request>();
    request.refusal = status;
    return request;
}

}  // namespace btl_rdma::sim
