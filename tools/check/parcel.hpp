// What a host tells rank 0.
#pragma once

#include "tools/check/observations.hpp"

namespace btl_rdma::tools {

struct Parcel {
    std::vector<PortRecord> ports;
    std::vector<Link> links;

    [[nodiscard]] std::string pack() const;
    // Throws Error if the bytes are cut short.
    static Parcel unpack(const std::string& bytes);
};

}  // namespace btl_rdma::tools
