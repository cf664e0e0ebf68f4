#pragma once

#include <string>

#include "btl_rdma/report/findings.hpp"

namespace btl_rdma::report {

// A few lines, however large the job is, and safe for a terminal. The first begins with "summary of job", the
// others are indented, and the last has no line end.
std::string summary_text(const Picture& picture);
// The same with these findings, of which only the first `most_findings` are shown.
std::string summary_text(const Picture& picture, const std::vector<Finding>& findings,
                         std::size_t most_findings);
inline constexpr std::size_t kFindingsInSummary = 8;

// The parts of it that the page shows too.
std::string job_text(const Picture& picture);       // "job 17 (scheduler job 4711)"
std::string outcomes_text(const Picture& picture);  // "all finished"
Names fabrics_of(const Picture& picture);           // those that carried traffic
Names connectors_of(const Picture& picture);        // those that made connections

}  // namespace btl_rdma::report
