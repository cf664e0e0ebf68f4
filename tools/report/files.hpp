// Finds and reads the ranks' files.
#pragma once

#include <string>
#include <vector>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma::report {

// A rank's traffic with all its peers on one host.
struct Exchange {
    std::uint32_t host = 0;  // an index of `Files::peer_hosts`
    std::uint64_t bytes_out = 0;
    std::uint64_t bytes_in = 0;  // only what the rank got by RDMA; the peers count what they sent
};

struct RankFile {
    std::string path;
    Record record;  // without `peers`, which would take memory for each pair of ranks
    std::vector<Exchange> exchanges;
};

struct SkippedFile {
    std::string path;
    std::string reason;
};

struct Files {
    std::vector<RankFile> ranks;
    std::vector<std::string> peer_hosts;
    std::vector<SkippedFile> skipped;
};

// Each path is a file, or a directory of them. Throws Error if one does not exist or cannot be listed.
Files read_files(const std::vector<std::string>& paths);

}  // namespace btl_rdma::report
