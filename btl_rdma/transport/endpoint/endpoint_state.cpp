#include "btl_rdma/transport/endpoint/endpoint_state.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace btl_rdma {
namespace {

using State = EndpointState::State;
using Event = EndpointState::Event;
using enum EndpointState::State;
using enum EndpointState::Event;
using enum EndpointState::Action;

class States {
  public:
    constexpr States(std::initializer_list<State> states) {
        for (const State state : states) bits_ |= 1U << static_cast<unsigned>(state);
    }
    [[nodiscard]] constexpr bool contains(State state) const {
        return (bits_ >> static_cast<unsigned>(state) & 1) != 0;
    }

  private:
    std::uint32_t bits_ = 0;
};

struct Rule {
    Event event;
    States from;
    std::optional<State> to;
    EndpointState::Actions actions = kNothing;
};

constexpr std::optional<State> kSame;

// clang-format off
constexpr std::array kRules = std::to_array<Rule>({
    {kWorkQueued,           {kIdle},                                        kConnecting,      kConnect},
    {kWorkQueued,           {kFailed},                                      kSame,            kFailWork},
    {kStarted,              {kIdle, kConnecting},                           kOpen},
    {kStarted,              {kRecovering},                                  kOpen,            kCountRecovery},
    {kStarted,              {kFailing, kFailed},                            kSame,            kDisconnect},
    {kConnectFailed,        {kConnecting, kRecovering},                     kIdle},

    // A fault after either end has said that it closes does not undo the agreement.
    {kFault,                {kOpen, kRequestingClose, kAwaitingClose, kDraining},
                                                                            kBroken,          kDisconnect},
    {kFault,                {kIdle, kConnecting, kRecovering, kClosing, kPeerClosing, kBothClosing},
                                                                            kSame,            kDisconnect},
    {kStopped,              {kOpen, kBroken, kRequestingClose, kAwaitingClose, kDraining},
                                                                            kRecovering,      kConnect},
    {kStopped,              {kConnecting, kRecovering},                     kSame,            kConnect},
    {kStopped,              {kClosing, kPeerClosing, kBothClosing, kClosed}, kIdle,           kCountClose},
    {kStopped,              {kFailed},                                      kSame,            kFailWork},

    // A frag that overtakes the end of the handshake shows that the connection has been made.
    {kCloseWanted,          {kOpen},                                        kRequestingClose},
    {kCloseRequestSent,     {kRequestingClose},                             kAwaitingClose},
    {kCloseRequestReceived, {kIdle, kConnecting, kOpen, kRequestingClose, kAwaitingClose},
                                                                            kDraining},
    {kCloseRequestReceived, {kRecovering},                                  kDraining,        kCountRecovery},
    {kClosingSent,          {kOpen, kRequestingClose, kAwaitingClose, kDraining},
                                                                            kClosing},
    {kClosingReceived,      {kIdle, kConnecting, kOpen, kBroken, kRequestingClose, kAwaitingClose, kDraining},
                                                                            kPeerClosing},
    {kClosingReceived,      {kRecovering},                                  kPeerClosing,     kCountRecovery},
    {kClosingReceived,      {kClosing},                                     kBothClosing},
    {kClosingAcknowledged,  {kClosing, kBothClosing},                       kClosed,          kDisconnect},

    {kFatalError,           {kIdle, kConnecting, kOpen, kBroken, kRecovering, kRequestingClose, kAwaitingClose,
                             kDraining, kClosing, kPeerClosing, kBothClosing, kClosed},
                                                                            kFailing,         kDisconnect | kReportFailure},
    {kFailureReported,      {kFailing},                                     kFailed,          kDisconnect | kFailWork},
});
// clang-format on

}  // namespace

EndpointState::Transition EndpointState::transition(State state, Event event) {
    const auto* rule = std::ranges::find_if(
        kRules, [&](const Rule& each) { return each.event == event && each.from.contains(state); });
    if (rule == kRules.end()) return {state};
    return {rule->to.value_or(state), rule->actions};
}

EndpointState::Actions EndpointState::on(Event event) {
    if (event == kStopped) epoch_.reset();
    const Transition made = transition(state_, event);
    state_ = made.next;
    return made.actions;
}

EndpointState::Actions EndpointState::on_started(std::uint32_t epoch) {
    epoch_ = epoch;
    return on(kStarted);
}

}  // namespace btl_rdma
