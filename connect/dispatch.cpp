#include "connect/dispatch.hpp"

#include <algorithm>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma::cpc {
namespace {

std::vector<std::string> parse_list(const std::string& parameter, const std::string& value) {
    std::vector<std::string> names = split_names(value);
    for (const std::string& name : names) {
        if (std::ranges::none_of(kConnectorKinds,
                                 [&](ConnectorKind kind) { return name == to_string(kind); })) {
            throw ParameterError(parameter, value, "a comma-separated list of oob, ibcm and rdmacm");
        }
    }
    return names;
}

bool lists(const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, name) != 0;
}

}  // namespace

Dispatch::Dispatch(const ConnectSettings& settings)
    : included_(parse_list("cpc_include", settings.cpc_include)),
      excluded_(parse_list("cpc_exclude", settings.cpc_exclude)) {
    if (!included_.empty() && !excluded_.empty()) {
        throw ParameterError(
            "cpc_exclude", settings.cpc_exclude,
            "only one of it and btl_rdma_cpc_include, which is \"" + settings.cpc_include + "\"");
    }
}

std::optional<std::string> Dispatch::objection(ConnectorKind kind, const PortDescription& port) const {
    const std::string name = to_string(kind);
    if (lists(excluded_, name)) return name + " is in btl_rdma_cpc_exclude";
    if (!included_.empty() && !lists(included_, name)) return name + " is not in btl_rdma_cpc_include";
    const bool is_infiniband = port.kind == PortKind::kInfiniBand;
    switch (kind) {
        case ConnectorKind::kOob:
            if (port.kind == PortKind::kIwarp)
                return "oob cannot serve iWARP, which connects only through rdmacm";
            if (!is_infiniband && included_.empty())
                return "oob serves RoCE only when named in btl_rdma_cpc_include";
            break;
        case ConnectorKind::kIbcm:
            if (!is_infiniband) return "ibcm serves only native InfiniBand";
            break;
        case ConnectorKind::kRdmacm:
            if (is_infiniband && port.addresses.empty()) return "rdmacm needs an IPoIB address";
            break;
    }
    if (!is_infiniband && port.addresses.empty()) return name + " needs an IP address";
    return std::nullopt;
}

bool Dispatch::lets_oob_repair(const Port& port) const {
    return port.device->capabilities.connection_manager_may_die && port.kind == PortKind::kRoce &&
           included_.empty() && !lists(excluded_, to_string(ConnectorKind::kOob));
}

}  // namespace btl_rdma::cpc
