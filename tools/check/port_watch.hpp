// Follows this host's ports during a check, by their events and their error counters.
#pragma once

#include <map>

#include "btl_rdma/base/clock.hpp"
#include "tools/check/observations.hpp"

namespace btl_rdma::tools {

// It opens the devices by itself, so that it also follows a port that is down at the start. The kernel keeps
// the events until they are read, so an outage between two calls is not missed.
class PortWatch {
  public:
    // Watches those that the user has not left out. Throws Error.
    explicit PortWatch(std::vector<PortRecord> ports);

    // Takes in what has happened. True if a port has changed.
    bool update();
    // The ports, with all that has happened up to now.
    const std::vector<PortRecord>& ports();

  private:
    struct Watched {
        const Device* device;
        std::uint8_t number;
        std::size_t record;
        bool has_last_gone_down;
        std::uint32_t down_events = 0;
        std::map<std::uint8_t, std::uint64_t> values{}, rises{};  // by the counter's index
    };

    bool read_events(const Device& device);
    void read_counters();

    std::vector<PortRecord> ports_;
    std::vector<std::unique_ptr<Device>> devices_;
    std::vector<Watched> watched_;
    Clock::time_point next_reading_;
};

}  // namespace btl_rdma::tools
