#pragma once

#include <array>
#include <memory>
#include <string>

#include "btl_rdma/transport/channel.hpp"
#include "btl_rdma/transport/watchman.hpp"
#include "connect/connections.hpp"

namespace btl_rdma {

// Owns the service thread, and there gives each channel the connections that it needs.
class Supervisor final : private LinkOwner {
  public:
    explicit Supervisor(Shared& shared);
    ~Supervisor() override;
    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;

    // For the members that any thread may call.
    [[nodiscard]] const Connections& connections() const { return *connections_; }
    Counters fetch_counters();

  private:
    std::unique_ptr<Link> open(const LinkKey& key, const LinkEnds& ends) override;
    void lost(const LinkKey& key, const std::string& reason) override;
    void failed(const LinkKey& key, const ConnectFailure& failure) override;

    Channel& channel_of(const LinkKey& key);
    void review(Channel& channel);
    void reconnect(Channel& channel);
    void connect_rails(Channel& channel);
    void close_idle(std::size_t lanes_wanted);
    void keep_within_budget();
    void give_up(Channel& channel, const std::string& reason);
    void on_link_lost(Channel& channel, const Port& port, const Fault& fault);
    void on_link_started(const Lane& lane);

    Shared& shared_;
    bool is_stopping_ = false;
    bool has_reported_failure_ = false;
    std::array<bool, kMaxPorts> is_reported_lost_{};
    std::unique_ptr<ServiceThread> loop_;
    Watchman watchman_;
    std::unique_ptr<Connections> connections_;
};

}  // namespace btl_rdma
