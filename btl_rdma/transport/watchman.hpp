#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/transport/shared.hpp"

namespace btl_rdma {

// On the service thread: notices faults, and keeps connections moving while the application is outside MPI.
class Watchman {
  public:
    Watchman(Shared& shared, EventLoop& loop, std::function<void()> on_tick);

    // After a lane has been made on the device.
    void watch(Adapter& adapter);
    // Inside a visit, after anything that may have left work which no call of the application will come back
    // for.
    void follow_up();
    // Packets pile up during a fault. Without this the pools would keep the size of the job's worst one.
    void trim_pools_soon();
    [[nodiscard]] bool is_down(const Port& port) const { return port_is_down_.at(port.index); }

  private:
    void tick(std::uint32_t seconds);
    void on_urgent_packet(Clock::duration pause);
    void arm_all();
    void serve();
    void follow_up_after(Clock::duration delay);
    [[nodiscard]] bool application_has_polled(std::uint32_t& since) const;
    void read_device_events(const Device& device);
    void on_device_event(const Device& device, const ibv_async_event& event);

    Shared& shared_;
    EventLoop& loop_;
    std::function<void()> on_tick_;
    std::array<bool, kMaxDevices> is_watched_{};
    std::array<bool, kMaxPorts> port_is_down_{};
    bool is_ticking_ = false;
    bool is_checking_ = false;
    bool is_trim_due_ = false;
    EventLoop::TimerId follow_up_timer_ = 0;
    std::uint32_t calls_at_tick_ = 0;
    std::uint32_t sweeps_at_check_ = 0;
    std::uint32_t sweeps_at_follow_up_ = 0;
};

}  // namespace btl_rdma
