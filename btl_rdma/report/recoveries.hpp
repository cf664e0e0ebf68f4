#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/report/fault_journal.hpp"

namespace btl_rdma::report {

// An idle connection takes up to 18 seconds to find that an outage has broken it, however short that was.
inline constexpr std::chrono::seconds kEchoOfOutage{20};

// When each link and port of this process last came back. Connections and probes that an outage caught go on
// failing after it has ended, and those echoes are no new outage. A real one also breaks the connection that
// proved the recovery, or a later probe.
class Recoveries {
  public:
    void note(const Link& link, Clock::time_point now) { times_[link] = now; }

    // `opened` is when the connection or the probe began, and `failed` is when it failed.
    [[nodiscard]] bool is_echo(const Link& link, Clock::time_point opened, Clock::time_point failed) const {
        return std::ranges::any_of(std::array{link, Link{link.port}}, [&](const Link& each) {
            const auto back = times_.find(each);
            return back != times_.end() && opened < back->second && failed < back->second + kEchoOfOutage;
        });
    }

  private:
    std::map<Link, Clock::time_point> times_;
};

}  // namespace btl_rdma::report
