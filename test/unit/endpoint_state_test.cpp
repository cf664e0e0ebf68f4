#include "btl_rdma/transport/endpoint/endpoint_state.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>
#include <vector>

namespace btl_rdma {
namespace {

using State = EndpointState::State;
using Event = EndpointState::Event;

constexpr int kStates = static_cast<int>(State::kFailed) + 1;
constexpr int kEvents = static_cast<int>(Event::kFailureReported) + 1;

// A row for each state and a column for each event, in the order of their declarations. A cell is the next
// state, or "." for the same; then the actions: connect, disconnect, report, fail work, count a recovery (+),
// count a close (-).
constexpr std::string_view kActionLetters = "cdrf+-";
constexpr const char* kTable = R"(
        work   started fault stopped failed wanted reqSent reqRcvd clSent clRcvd clAcked fatal    reported
  Idle  Conn/c Open    ./d   .       .      .      .       Drain   .      Peer   .       Fing/dr  .
  Conn  .      Open    ./d   ./c     Idle   .      .       Drain   .      Peer   .       Fing/dr  .
  Open  .      .       Brok/d Reco/c .      Req    .       Drain   Cing   Peer   .       Fing/dr  .
  Brok  .      .       .     Reco/c  .      .      .       .       .      Peer   .       Fing/dr  .
  Reco  .      Open/+  ./d   ./c     Idle   .      .       Drain/+ .      Peer/+ .       Fing/dr  .
  Req   .      .       Brok/d Reco/c .      .      Await   Drain   Cing   Peer   .       Fing/dr  .
  Await .      .       Brok/d Reco/c .      .      .       Drain   Cing   Peer   .       Fing/dr  .
  Drain .      .       Brok/d Reco/c .      .      .       .       Cing   Peer   .       Fing/dr  .
  Cing  .      .       ./d   Idle/-  .      .      .       .       .      Both   Ced/d   Fing/dr  .
  Peer  .      .       ./d   Idle/-  .      .      .       .       .      .      .       Fing/dr  .
  Both  .      .       ./d   Idle/-  .      .      .       .       .      .      Ced/d   Fing/dr  .
  Ced   .      .       .     Idle/-  .      .      .       .       .      .      .       Fing/dr  .
  Fing  .      ./d     .     .       .      .      .       .       .      .      .       .        Fed/df
  Fed   ./f    ./d     .     ./f     .      .      .       .       .      .      .       .        .
)";

TEST(EndpointStates, EveryEventInEveryStateDoesWhatTheTableSays) {
    std::istringstream text(kTable);
    const std::vector<std::string> words{std::istream_iterator<std::string>(text), {}};
    ASSERT_EQ(words.size(), kEvents + kStates * (1 + kEvents));
    const auto row = [&](int state) { return words.begin() + kEvents + state * (1 + kEvents); };
    for (int state = 0; state < kStates; ++state) {
        for (int event = 0; event < kEvents; ++event) {
            const auto [next, actions] =
                EndpointState::transition(static_cast<State>(state), static_cast<Event>(event));
            std::string cell = static_cast<int>(next) == state ? "." : *row(static_cast<int>(next));
            if (actions != 0) cell += '/';
            for (std::size_t bit = 0; bit < kActionLetters.size(); ++bit) {
                if ((actions >> bit & 1) != 0) cell += kActionLetters[bit];
            }
            EXPECT_EQ(cell, row(state)[1 + event]) << *row(state) << " on " << words[event];
        }
    }
}

// One machine in each state that some run of events leads to from `start`.
std::vector<EndpointState> reachable_from(const EndpointState& start) {
    std::vector<EndpointState> found{start};
    std::set<State> seen{start.state()};
    for (std::size_t index = 0; index < found.size(); ++index) {
        for (int event = 0; event < kEvents; ++event) {
            EndpointState next = found[index];
            next.on(static_cast<Event>(event));
            if (seen.insert(next.state()).second) found.push_back(next);
        }
    }
    return found;
}

TEST(EndpointStates, AllAreReachedAndOnlyAFailureIsForEver) {
    const std::vector<EndpointState> all = reachable_from({});
    EXPECT_EQ(all.size(), kStates);
    for (const EndpointState& each : all) {
        const bool can_post_again = std::ranges::any_of(reachable_from(each), &EndpointState::may_post);
        EXPECT_EQ(can_post_again, !each.has_failed()) << static_cast<int>(each.state());
    }
}

// The peer notices a fault first and connects again before this end has reported that an atomic is in doubt.
TEST(EndpointStates, ANewConnectionDoesNotReviveAFailingEndpoint) {
    EndpointState endpoint;
    endpoint.on_started(1);
    endpoint.on(Event::kFatalError);
    endpoint.on(Event::kStopped);
    EXPECT_EQ(endpoint.on_started(2), EndpointState::kDisconnect);
    EXPECT_FALSE(endpoint.may_post());
    EXPECT_TRUE(endpoint.wants_disconnect());
}

TEST(EndpointStates, ASecondaryConnectionIsAcceptedOnlyInItsOwnEpoch) {
    EndpointState endpoint;
    EXPECT_FALSE(endpoint.accepts_secondary(0));
    endpoint.on_started(4);
    EXPECT_TRUE(endpoint.accepts_secondary(4));
    endpoint.on(Event::kFault);
    EXPECT_FALSE(endpoint.accepts_secondary(4));
    endpoint.on(Event::kStopped);
    EXPECT_FALSE(endpoint.accepts_secondary(4));
    endpoint.on_started(5);
    EXPECT_FALSE(endpoint.accepts_secondary(4));
    EXPECT_FALSE(endpoint.accepts_secondary(6));
    EXPECT_TRUE(endpoint.accepts_secondary(5));
}

}  // namespace
}  // namespace btl_rdma
