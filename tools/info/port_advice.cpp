#include "tools/info/port_advice.hpp"

#include <algorithm>

namespace btl_rdma::tools {
namespace {

constexpr PortAdvice kNoManager{"port-down", "Start a subnet manager, such as opensm"};
constexpr PortAdvice kDown{"port-down",
                           "Check the cable and the switch port; on Ethernet, bring the interface up"};
constexpr PortAdvice kNotBuilt{
    "not-built", "Install the development files of libibverbs and librdmacm, and build the plugin again"};
constexpr PortAdvice kNoAddress{"no-address",
                                "Give its interface an address; \"rdma link\" names the interface"};
constexpr PortAdvice kPartition{"partition", "Check btl_rdma_pkey, and the subnet manager's partitions"};
constexpr PortAdvice kNoConnector{"no-connector",
                                  "Check btl_rdma_cpc_include, btl_rdma_cpc_exclude and btl_rdma_port_range"};

bool has_objection(const SurveyedPort& port, ConnectorObjection::Cause cause) {
    return std::ranges::any_of(port.verdicts, [cause](const ConnectorVerdict& verdict) {
        return verdict.objection && verdict.objection->cause == cause;
    });
}

PortAdvice advise_on_connectors(const SurveyedPort& port) {
    if (has_objection(port, ConnectorObjection::Cause::kNotBuilt)) return kNotBuilt;
    return {kNoConnector.id, kNoConnector.remedy,
            has_objection(port, ConnectorObjection::Cause::kCannotListen)};
}

}  // namespace

std::optional<PortAdvice> advise_on(const SurveyedPort& port) {
    if (!port.cause) return std::nullopt;
    const ibv_port_state state = port.facts.attributes.state;
    const bool is_active = state == IBV_PORT_ACTIVE;
    switch (*port.cause) {
        case SkipCause::kNoDevice:
        case SkipCause::kCannotOpen:  // these two are causes for whole devices, which have findings of their
                                      // own
        case SkipCause::kFiltered:
            return std::nullopt;
        case SkipCause::kNotActive:
            return state == IBV_PORT_INIT && port.facts.kind == PortKind::kInfiniBand ? kNoManager : kDown;
        case SkipCause::kNotBuilt:
            return is_active ? kNotBuilt : kDown;
        case SkipCause::kUnknownKind:
        case SkipCause::kBadGidIndex:
        case SkipCause::kNoAddress:
            return is_active ? kNoAddress : kDown;
        case SkipCause::kNoPartition:
        case SkipCause::kNoGid:
            return kPartition;
        case SkipCause::kNoConnector:
            return advise_on_connectors(port);
        case SkipCause::kTooMany:
            return kNoConnector;
    }
    return std::nullopt;
}

}  // namespace btl_rdma::tools
