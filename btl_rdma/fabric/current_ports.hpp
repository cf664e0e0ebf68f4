#pragma once

#include <array>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// The fabric's ports as they are now. A Fabric keeps them as they were at the start, which is what peers know
// of them. One thread uses this class; others may read a port's name, index and device, which never change.
class CurrentPorts {
  public:
    explicit CurrentPorts(const Fabric& fabric) : ports_(fabric.ports) {}

    // A port that was down is asked again, at most once a second, since not every driver says when one comes
    // up.
    const Port& at(std::size_t index);
    // Reads the port again. True if its LID or the place of its partition key has changed, after which no
    // connection that was made before gets anything through.
    bool refresh(std::size_t index);

  private:
    std::vector<Port> ports_;
    std::array<Clock::time_point, kMaxPorts> next_query_{};
};

}  // namespace btl_rdma
