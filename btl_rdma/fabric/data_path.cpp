#include "btl_rdma/fabric/data_path.hpp"

namespace btl_rdma {

Loopback loopback_of(const Port& port) {
    Loopback loopback{{}, port.pkey_index, port.mtu};
    ibv_ah_attr& address = loopback.address;
    address.port_num = port.number;
    const bool is_infiniband = port.kind == PortKind::kInfiniBand;
    if (is_infiniband) address.dlid = port.lid;
    if (is_infiniband && !port.requires_grh) return loopback;
    address.is_global = 1;
    address.grh.hop_limit = 1;
    address.grh.sgid_index = is_infiniband ? port.gid_index : port.bindings.at(0).gid_index;
    check(ibv_query_gid(port.device->context.get(), port.number, address.grh.sgid_index, &address.grh.dgid),
          "reading the port's GID");
    return loopback;
}

std::string DataPathChoice::describe() const {
    if (path == DataPath::kDirect) return "direct (mlx5)";
    return reason.empty() ? name() : name() + (", since " + reason);
}

DataPathChoice choose_data_path(const Port& port) {
    const Device& device = *port.device;
    if (!mlx5::can_drive(device.context.get())) return {};
    if (!device.allows_direct_path) return {DataPath::kProvider, "btl_rdma_direct is off"};
    try {
        test_direct_path(device.domain.get(), loopback_of(port), device.limits.atomic_cap != IBV_ATOMIC_NONE);
    } catch (const Error& error) {
        return {DataPath::kProvider, std::string("the direct path failed its test: ") + error.what(), true};
    }
    return {DataPath::kDirect, ""};
}

}  // namespace btl_rdma
