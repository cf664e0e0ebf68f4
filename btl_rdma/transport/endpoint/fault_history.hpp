#pragma once

#include <cstdint>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/transport/endpoint/fault.hpp"
#include "connect/connection.hpp"

namespace btl_rdma {

// The connections to a peer that have broken since anything last got through.
struct FaultHistory {
    Fault fault;  // the latest that names a cause
    const Port* port = nullptr;
    std::uint8_t remote_port = 0;
    std::uint32_t losses = 0;
    std::uint64_t progress_mark = 0;
    Clock::time_point since;
    Clock::time_point latest;

    // `mark` is any number that changes whenever something gets through.
    void note_loss(const Fault& cause, const ConnectionEnds& ends, bool was_primary, std::uint64_t mark) {
        const Clock::time_point now = Clock::now();
        const bool is_consequence = cause.kind == Fault::Kind::kOtherRail;
        if (losses == 0 || progress_mark != mark) {
            // A rail that has just failed is the reason for this loss, whatever got through since.
            *this = {losses > 0 && is_consequence ? fault : Fault{}, port, remote_port, 0, mark, now, now};
        }
        latest = now;
        if (was_primary || losses == 0) ++losses;
        if (is_consequence || (fault && cause.is_vague())) return;
        fault = cause;
        port = ends.local_port;
        remote_port = ends.remote_port;
    }
};

}  // namespace btl_rdma
