#include "test/sim/core/attributes.hpp"

#include <endian.h>

#include <cstdio>

#include "test/sim/core/links.hpp"

namespace btl_rdma::sim {
namespace {

// A template, since older headers lack the field for lanes of more than 100 Gbit/s.
void report_speed(const Speed& speed, auto& attr) {
    attr.active_width = speed.width;
    attr.active_speed = std::min(speed.lane_rate, 128U);
    if constexpr (requires { attr.active_speed_ex; }) attr.active_speed_ex = speed.lane_rate;
}

}  // namespace

ibv_port_attr attributes_of(const Port& port) {
    const Link link = port.device->link;
    ibv_port_attr attr{};
    attr.state = port.up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    attr.phys_state = port.up ? 5 : 2;  // link up, or polling
    attr.max_mtu = IBV_MTU_4096;
    attr.active_mtu = port.mtu;
    attr.gid_tbl_len = link == Link::kIwarp ? 1 : kGidTableLength;
    attr.pkey_tbl_len = link == Link::kInfiniband ? kPkeyTableLength : 1;
    attr.port_cap_flags = IBV_PORT_CM_SUP;
    attr.max_msg_sz = port.device->has(kNoMessageLimit) ? 0 : 1U << 30;
    attr.flags = requires_grh(port) ? IBV_QPF_GRH_REQUIRED : 0;
    attr.lid = port.lid;
    attr.sm_lid = link == Link::kInfiniband && port.lid ? manager_lid(port) : 0;
    attr.subnet_timeout = 18;
    attr.max_vl_num = 1;
    report_speed(speed_of(*port.device), attr);
    attr.link_layer = link == Link::kInfiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
    return attr;
}

ibv_device_attr attributes_of(const Device& device) {
    const Limits& limits = device.limits;
    ibv_device_attr attr{};
    snprintf(attr.fw_ver, sizeof attr.fw_ver, "simulated");
    attr.node_guid = htobe64(device.guid);
    attr.sys_image_guid = htobe64(options().one_adapter ? devices_of(device.host).front().guid : device.guid);
    attr.vendor_id = device.vendor;
    attr.vendor_part_id = device.part;
    attr.max_mr_size = UINT64_MAX;
    attr.page_size_cap = 0xfffff000;
    attr.max_qp = static_cast<int>(options().device_qps);
    attr.max_cq = attr.max_pd = 1 << 17;
    attr.max_mr = 1 << 20;
    attr.max_qp_wr = static_cast<int>(limits.queue_depth);
    attr.max_sge = static_cast<int>(limits.scatter);
    attr.max_sge_rd = static_cast<int>(limits.read_scatter);
    attr.max_cqe = limits.cq_depth;
    attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = limits.reads_in_flight;
    attr.max_res_rd_atom = attr.max_qp * limits.reads_in_flight;
    if (device.link != Link::kIwarp) {
        attr.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT;
        attr.max_ah = 1 << 20;
    }
    attr.atomic_cap = device.has(kAtomics) ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
    if (limits.srq_depth) {
        attr.max_srq = 1 << 16;
        attr.max_srq_wr = static_cast<int>(limits.srq_depth);
        attr.max_srq_sge = attr.max_sge;
    }
    attr.max_pkeys = device.link == Link::kInfiniband ? kPkeyTableLength : 1;
    attr.local_ca_ack_delay = 15;
    attr.phys_port_cnt = options().ports;
    return attr;
}

}  // namespace btl_rdma::sim
