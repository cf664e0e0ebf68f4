// What the grid can learn of the device, below whichever stack is measured.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace btl_rdma::bench {

// A real adapter needs neither wait, since a cue takes longer through the kernel than a message does.
class Device {
  public:
    using Counts = std::map<std::string, std::uint64_t>;

    explicit Device(bool is_on_quiet_host);

    // Returns once what this process has posted has left.
    void wait_until_sent() const;
    // After a cue, returns once what left before it can be polled.
    void wait_until_delivered() const;
    // This host's requests and registrations, and what has crossed its bus. Only a simulated fabric counts.
    [[nodiscard]] Counts bus_counts() const;

  private:
    bool is_on_quiet_host_;
    void (*settle_)();
    std::uint64_t (*count_)(const char* name, const char* where);
};

}  // namespace btl_rdma::bench
