// Sorts files into runs of jobs. Open MPI's job ids repeat, so one id may stand for several runs.
#pragma once

#include "tools/report/files.hpp"

namespace btl_rdma::report {

// Each rank is in a run once at most. The files belong to the `Files` that they came from.
using Run = std::vector<const RankFile*>;

// The oldest comes first. Copies of a rank's report are added to `files.skipped`.
std::vector<Run> runs_of(Files& files);

}  // namespace btl_rdma::report
