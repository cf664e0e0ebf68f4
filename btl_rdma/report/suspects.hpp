// Traces a job's faults to the ports that they have in common.
#pragma once

#include <set>
#include <vector>

#include "btl_rdma/report/picture.hpp"

namespace btl_rdma::report {

struct Suspect {
    // From the strongest to the weakest.
    enum class Evidence : std::uint8_t {
        kOwnEvent,   // the ports' own ranks saw them go down
        kCommonEnd,  // the broken connections all end at these ports
        kSilence,    // the connections broke towards a host whose ranks have left no last record
        kEitherEnd,  // they are all between two hosts, and nothing tells the ends apart
        kScattered,  // they have no port in common
    };

    Evidence evidence = Evidence::kOwnEvent;
    std::set<HostPort> ports;
    FaultSum downs;  // of the port that went down most often
    bool has_device_failed = false;
    FaultSum broken;  // the connections; one that both ends report counts once
    Names peers;      // the other hosts that those connections led to

    [[nodiscard]] Names hosts() const;
};

// The likeliest and worst comes first. Access errors are left out, since they are no faults of the fabric.
std::vector<Suspect> find_suspects(const Picture& picture);

}  // namespace btl_rdma::report
