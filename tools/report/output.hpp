// The report for programs and for browsers. Its text is the summary that the plugin prints.
#pragma once

#include "tools/common/page/html.hpp"
#include "tools/report/job.hpp"

namespace btl_rdma::report {

std::string as_json(const std::vector<Job>& jobs, const std::vector<SkippedFile>& skipped);
tools::page::Html as_page(const std::vector<Job>& jobs, const std::vector<SkippedFile>& skipped);
// The page's section on faults.
tools::page::Html faults_section(const Job& job);

}  // namespace btl_rdma::report
