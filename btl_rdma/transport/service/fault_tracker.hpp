#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <tuple>

#include "btl_rdma/base/timer.hpp"
#include "btl_rdma/report/fault_journal.hpp"
#include "btl_rdma/report/recoveries.hpp"
#include "btl_rdma/transport/service/reporter.hpp"

namespace btl_rdma {

// Decides which broken connections are faults of the fabric, and keeps the journal of those.
//
// A peer that has crashed is as silent as a dead link. So a loss is only a suspect until the peer shows that
// it is alive, and is forgotten if its host says that it is gone. A connection that the peer has merely given
// up tells nothing about its ports: the peer has seen the cause, which may lie on another rail.
class FaultTracker {
  public:
    FaultTracker(EventLoop& loop, BiasedLock& lock, report::FaultJournal& journal, Reporter& reporter)
        : lock_(lock), journal_(journal), reporter_(reporter), timer_(loop) {}

    // A connection that was in use has ended, and not by agreement.
    void on_loss(const ServiceGuard& proof, const RcConnection& connection);
    // A connection that was lost cannot be made again, though others to the peer work.
    void on_route_dead(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                       std::uint8_t remote_port, Clock::time_point probed);
    // No first connection could be made. `on_given_up` follows.
    void on_no_contact(const ServiceGuard& /*proof*/, const Endpoint& endpoint, const Port& port,
                       std::uint8_t remote_port, Clock::time_point called) {
        suspect(endpoint, port, remote_port, {Fault::Kind::kSilence}, called);
    }
    void on_started(const ServiceGuard& proof, const RcConnection& connection);
    void on_peer_gone(const ServiceGuard& proof, const Endpoint& endpoint);
    void on_given_up(const ServiceGuard& proof, const Endpoint& endpoint);

    void on_port_down(const ServiceGuard& proof, const Port& port, report::Cause cause);
    void on_port_up(const ServiceGuard& proof, const Port& port);

  private:
    // The peer, and the ports at both ends.
    using Key = std::tuple<const Endpoint*, std::uint8_t, std::uint8_t>;
    struct Suspect {
        const Port* port;
        Fault fault;
        report::Time began;
        Clock::time_point due;
        // The life of the latest connection or probe that failed.
        Clock::time_point opened = {};
        Clock::time_point failed = {};
        std::optional<report::Time> ended = {};
    };
    using Suspects = std::map<Key, Suspect>;

    Suspects::iterator suspect(const Endpoint& endpoint, const Port& port, std::uint8_t remote_port,
                               const Fault& fault, Clock::time_point opened);
    // Calls `settle` with each suspect of the endpoint, and forgets those for which it returns true.
    template <class Settle>
    void review(const Endpoint& endpoint, const Settle& settle);
    void review_overdue();
    void confirm(const ServiceGuard& proof, const Key& key, const Suspect& suspect);
    void record(const ServiceGuard& proof, const Key& key, const Suspect& suspect);
    void begin(const ServiceGuard& proof, const report::Fault& fault);
    void end(const ServiceGuard& proof, const report::Link& link, report::Time time);

    BiasedLock& lock_;
    report::FaultJournal& journal_;
    Reporter& reporter_;
    Suspects suspects_;
    report::Recoveries recoveries_;
    Timer timer_;  // it runs while there are suspects
    std::bitset<kMaxPorts> down_ports_;
};

}  // namespace btl_rdma
