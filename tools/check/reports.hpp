// The judgement as text, as JSON and as a page.
#pragma once

#include "tools/check/judgement.hpp"
#include "tools/common/page/html.hpp"

namespace btl_rdma::tools {

struct Detail {
    bool has_matrix = false;  // a small run has it anyway
    bool is_verbose = false;  // no list is cut short
};

std::string text_report(const Observations& seen, const Judgement& judgement, Detail detail);
std::string json_report(const Observations& seen, const Judgement& judgement);
page::Html page_report(const Observations& seen, const Judgement& judgement);

// Why a link is broken, or else its figures.
std::string describe_link(const Link& link);
// The indices of the links that start from ports of each name, under titles such as "mlx5_0:1 (InfiniBand)".
std::map<std::string, std::vector<std::size_t>> links_by_rail(const Observations& seen);

}  // namespace btl_rdma::tools
