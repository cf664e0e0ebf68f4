// This rank's ports, and connections made by the plugin's own connectors.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

#include "connect/connections.hpp"
#include "tools/check/check_qp.hpp"
#include "tools/check/launch.hpp"
#include "tools/check/observations.hpp"
#include "tools/common/quiet_log.hpp"
#include "tools/common/site.hpp"

namespace btl_rdma::tools {

// A rank that takes part.
struct Member {
    std::uint32_t rank;
    std::string host;
    std::shared_ptr<const ModexEntry> modex;  // null if it has no usable port
};

class LocalNode final : private ConnectionOwner {
  public:
    // All ranks must construct this together. The first rank of each host takes part, or the first two if
    // there is only one host.
    LocalNode(Launch& launch, const Site& site, std::chrono::seconds timeout);
    ~LocalNode() override;

    [[nodiscard]] const std::vector<Member>& members() const { return members_; }
    // This rank's index in `members`, or nothing if it takes no part.
    [[nodiscard]] std::optional<std::size_t> self() const { return self_; }
    [[nodiscard]] const Port& port(std::size_t index) const { return fabric_.ports.at(index); }
    // All ports of this host, as they were at the start.
    [[nodiscard]] std::vector<PortRecord> port_records() const;
    [[nodiscard]] const ConnectSettings& settings() const { return settings_; }
    [[nodiscard]] std::vector<Route> rails_to(const Member& peer) const;

    // Sets the queue sizes of all later connections, whether this end initiates or accepts them.
    void set_shape(const QueueShape& shape);
    // Begins to connect. Each connection to a peer has a number of its own, from 1.
    void connect(const Member& peer, std::uint16_t number, const Route& route);
    // Waits for a connection, at either end. Throws Error if it fails or does not come.
    std::shared_ptr<CheckQp> await(const Member& peer, std::uint16_t number,
                                   Clock::time_point since = Clock::now());
    // Ends a connection that this end began, or the attempt, so that the number can be connected again.
    void disconnect(const Member& peer, std::uint16_t number);
    // Reads the ports again, after an event that may have changed their tables.
    void refresh_ports();

  private:
    class CheckConnection;
    struct Outcome {
        std::shared_ptr<CheckQp> qp;
        std::string failure;
    };

    void choose_members(Launch& launch);
    std::string start(const Site& site, const Member& own);
    void record_outcome(const ConnectionKey& key, Outcome outcome);
    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override;
    void lost(const ConnectionKey& /*key*/, const std::string& /*reason*/) override {}
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override;

    std::vector<Member> members_;
    std::optional<std::size_t> self_;
    ConnectSettings settings_;
    QuietLog log_;
    Fabric fabric_;
    std::string start_failure_;
    std::map<ConnectionKey, std::uint64_t> connection_ids_;  // for the service thread alone
    std::mutex mutex_;
    std::condition_variable changed_;
    QueueShape shape_;
    std::map<ConnectionKey, Outcome> outcomes_;
    std::map<ConnectionKey, unsigned> disconnecting_;
    std::unique_ptr<ServiceThread> loop_;
    std::unique_ptr<Connections> connections_;
};

}  // namespace btl_rdma::tools
