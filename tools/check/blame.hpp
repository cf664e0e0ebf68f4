// Which end of each bad link is at fault.
#pragma once

#include "tools/check/grades.hpp"

namespace btl_rdma::tools {

// Neither flag is set for a good link, or for a bad one where nothing singles out an end.
struct Blame {
    bool from = false;
    bool to = false;

    [[nodiscard]] bool is_placed() const { return from || to; }
};

// One for each link.
std::vector<Blame> place_blame(const Observations& seen, const std::vector<Grade>& grades);

}  // namespace btl_rdma::tools
