#include "tools/info/port_advice.hpp"

#include <gtest/gtest.h>

namespace btl_rdma::tools {
namespace {

using Cause = ConnectorObjection::Cause;

// Every text here names another cause than the value beside it, so advice that read the text would be wrong.
constexpr const char* kMisleading = "left out by nobody; was built without nothing; cannot listen";

SurveyedPort skipped_for(SkipCause cause, ibv_port_state state = IBV_PORT_ACTIVE) {
    SurveyedPort port{};
    port.facts.kind = PortKind::kInfiniBand;
    port.facts.attributes.state = state;
    port.cause = cause;
    port.reason = kMisleading;
    return port;
}

PortAdvice advice_for(const SurveyedPort& port) { return advise_on(port).value_or(PortAdvice{"none", ""}); }

PortAdvice advice_for_objection(Cause cause) {
    SurveyedPort port = skipped_for(SkipCause::kNoConnector);
    port.verdicts = {{ConnectorKind::kOob, ConnectorObjection{Cause::kUnsuitable, kMisleading}},
                     {ConnectorKind::kRdmacm, ConnectorObjection{cause, kMisleading}}};
    return advice_for(port);
}

TEST(PortAdvice, FollowsTheCauseAndNotTheText) {
    EXPECT_STREQ(advice_for(SurveyedPort{}).id, "none");
    EXPECT_STREQ(advice_for(skipped_for(SkipCause::kFiltered)).id, "none");
    EXPECT_STREQ(advice_for(skipped_for(SkipCause::kNotBuilt)).id, "not-built");
    EXPECT_STREQ(advice_for(skipped_for(SkipCause::kNoAddress)).id, "no-address");
    EXPECT_STREQ(advice_for(skipped_for(SkipCause::kBadGidIndex)).id, "no-address");
    EXPECT_STREQ(advice_for(skipped_for(SkipCause::kNoPartition)).id, "partition");
}

TEST(PortAdvice, TellsAPortThatIsDownFromOneWithoutASubnetManager) {
    const PortAdvice down = advice_for(skipped_for(SkipCause::kNotActive, IBV_PORT_DOWN));
    const PortAdvice unmanaged = advice_for(skipped_for(SkipCause::kNotActive, IBV_PORT_INIT));
    EXPECT_STREQ(down.id, "port-down");
    EXPECT_STREQ(unmanaged.id, "port-down");
    EXPECT_STREQ(unmanaged.remedy, "Start a subnet manager, such as opensm");
    EXPECT_STRNE(down.remedy, unmanaged.remedy);
}

TEST(PortAdvice, SuspectsTheDeviceNodeOnlyIfAConnectorCouldNotListen) {
    EXPECT_STREQ(advice_for_objection(Cause::kNotBuilt).id, "not-built");
    EXPECT_FALSE(advice_for_objection(Cause::kNotBuilt).suspects_cm_node);
    EXPECT_STREQ(advice_for_objection(Cause::kUnsuitable).id, "no-connector");
    EXPECT_FALSE(advice_for_objection(Cause::kUnsuitable).suspects_cm_node);
    EXPECT_TRUE(advice_for_objection(Cause::kCannotListen).suspects_cm_node);
}

}  // namespace
}  // namespace btl_rdma::tools
