// This rank's ports, and connections made by the plugin's own connectors.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

#include "connect/connections.hpp"
#include "tools/check/endpoint.hpp"
#include "tools/check/launch.hpp"
#include "tools/common/quiet_log.hpp"
#include "tools/common/site.hpp"

namespace btl_rdma::tools {

// A rank that takes part.
struct Member {
    std::uint32_t rank;
    std::string host;
    std::shared_ptr<const ModexEntry> modex;  // null if it has no usable port
    std::vector<std::string> unused;          // its other ports, with the reasons
};

class Station final : private ConnectionOwner {
  public:
    // Collective. The first rank of each host takes part, or the first two if there is only one host.
    Station(Launch& launch, const Site& site, std::chrono::seconds patience);
    ~Station() override;

    [[nodiscard]] const std::vector<Member>& members() const { return members_; }
    // Its index in `members`.
    [[nodiscard]] std::optional<std::size_t> self() const { return self_; }
    [[nodiscard]] const Port& port(std::size_t index) const { return fabric_.ports.at(index); }
    [[nodiscard]] const ConnectSettings& settings() const { return settings_; }
    [[nodiscard]] std::vector<Route> rails_to(const Member& peer) const;

    // For the connections to come, made or accepted.
    void set_shape(const QueueShape& shape);
    // Begins to connect. Each connection to a peer has a number of its own, from 1.
    void call(const Member& peer, std::uint16_t number, const Route& route);
    // At either end. Throws Error if the connection fails or does not come.
    std::shared_ptr<Endpoint> await(const Member& peer, std::uint16_t number);

  private:
    class Line;
    struct Outcome {
        std::shared_ptr<Endpoint> endpoint;
        std::string failure;
    };

    void choose_members(Launch& launch);
    std::string start(const Site& site, const Member& own);
    void settle(const ConnectionKey& key, Outcome outcome);
    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override;
    void lost(const ConnectionKey& /*key*/, const std::string& /*reason*/) override {}
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override;

    std::vector<Member> members_;
    std::optional<std::size_t> self_;
    ConnectSettings settings_;
    QuietLog log_;
    Fabric fabric_;
    std::mutex mutex_;
    std::condition_variable changed_;
    QueueShape shape_;
    std::map<ConnectionKey, Outcome> outcomes_;
    std::unique_ptr<ServiceThread> loop_;
    std::unique_ptr<Connections> connections_;
};

}  // namespace btl_rdma::tools
