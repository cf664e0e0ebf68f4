// One measurement of one link, with verified data.
#pragma once

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/base/error.hpp"
#include "tools/check/check_qp.hpp"
#include "tools/check/observations.hpp"

namespace btl_rdma::tools {

// The region of a port at the other end.
struct Target {
    std::uint64_t address;
    std::uint32_t key;
};

class WrongData : public Error {
  public:
    WrongData() : Error("data came back wrong") {}
};

// A host is in one pair at a time, so each port's region serves both as target and as source.
Region make_meter_region(const Port& port);

// Takes at most five times the time-out, and stops the queue pair. Throws Error.
Speed measure_speed(CheckQp& qp, Region& local, const Target& target, Clock::duration timeout);

}  // namespace btl_rdma::tools
