// What the transport needs from the program that it runs in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/base/log.hpp"
#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/report/record.hpp"
#include "connect/connections.hpp"

namespace btl_rdma {

struct TransportSettings {
    PeerName self;
    std::string host;
    Threading threading = Threading::kSingle;
    std::uint32_t expected_peers = 1;   // sizes the SRQs; more may come
    std::uint32_t max_connections = 0;  // 0 for this process's share of each device's queue pairs
    std::uint32_t processes_on_host = 1;
    bool emulate_atomics = false;
    // When a peer seems to have died, the launcher gets this long to end the job and to name that rank.
    Clock::duration wait_for_launcher{};
    ConnectSettings connect;
};

class Runtime : public Log {
  public:
    // Returns what the peer got from Transport::modex entry, if it published that. May block. On application
    // threads only.
    virtual std::optional<std::vector<std::uint8_t>> fetch_modex(PeerName peer) = 0;
    // Called once, from `progress`, when the first connection has been made.
    virtual void expect_traffic() = 0;
    // A warning that the other processes of this host would give alike. On the service thread.
    virtual void warn_for_host(const std::string& /*subject*/, const std::string& line) { warn(line); }
    // A peer has been given up. Called once, on the service thread.
    virtual void report_failure(const std::string& message) { warn(message); }
    // A fault has been entered in the journal, or with a length, has ended. On the service thread.
    virtual void note_fault(const report::Fault& /*fault*/) {}
};

}  // namespace btl_rdma
