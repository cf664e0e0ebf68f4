#pragma once

#include <array>
#include <memory>
#include <string>

#include "btl_rdma/transport/channel.hpp"
#include "btl_rdma/transport/watchman.hpp"
#include "connect/connections.hpp"

namespace btl_rdma {

// Owns the service thread, and there gives each channel the connections that it needs.
class Supervisor final : private ConnectionOwner {
  public:
    explicit Supervisor(Shared& shared);
    ~Supervisor() override;
    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;

    // For the members that any thread may call.
    [[nodiscard]] const Connections& connections() const { return *connections_; }
    // From outside the gate: has the service thread take a step of Shared::shed_memory, and waits for it
    // until the deadline at most. True if more may come back.
    bool shed_memory(Clock::time_point deadline);

  private:
    std::unique_ptr<Connection> open(const ConnectionKey& key, const ConnectionEnds& ends) override;
    void lost(const ConnectionKey& key, const std::string& reason) override;
    void failed(const ConnectionKey& key, const ConnectFailure& failure) override;

    Channel& channel_of(const ConnectionKey& key);
    void review(Channel& channel);
    void reconnect(Channel& channel);
    void connect_rails(Channel& channel);
    void abandon_rails(Channel& channel);
    void make_room_for_connection();
    // Returns how many lanes are closing.
    std::size_t close_idle(std::size_t lanes_wanted);
    void keep_within_budget();
    void give_up(Channel& channel, const std::string& reason);
    // For text that is made inside a visit. Writing it may block, so that is done afterwards.
    void trace_later(std::string line);
    void warn_later(std::string line);
    void on_link_lost(Channel& channel, const Port& port, const Fault& fault);
    void on_link_started(const Lane& lane);

    Shared& shared_;
    bool is_stopping_ = false;
    bool has_reported_failure_ = false;
    Clock::time_point no_rails_until_;  // after a shortage, messages come first
    std::array<bool, kMaxPorts> is_reported_lost_{};
    std::unique_ptr<ServiceThread> loop_;
    Watchman watchman_;
    std::unique_ptr<Connections> connections_;
};

}  // namespace btl_rdma
