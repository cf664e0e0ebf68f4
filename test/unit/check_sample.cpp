// check_sample HOSTS PAGE [all-pairs]: prints btl-rdma-check's text for a made-up cluster of 100 hosts or
// more, with one fault of each kind, and writes its page. No test bed has that many hosts.
#include <iostream>

#include "test/unit/made_up_cluster.hpp"
#include "tools/check/reports.hpp"
#include "tools/common/page/document.hpp"

int main(int count, char** words) try {
    using namespace btl_rdma::tools;
    if (count < 3) throw std::invalid_argument("usage: check_sample HOSTS PAGE [all-pairs]");
    MadeUpCluster cluster(std::stoul(words[1]), 2, count > 3);
    cluster.length = std::chrono::minutes(10);
    cluster.hosts.at(16).name = "<img src=x onerror=alert(1)>\"&amp;</td><script>alert(2)</script>";
    cluster.slow_down({16, 0});
    cluster.slow_down({16, 1});
    cluster.record({41, 1}).outages = 5;
    cluster.for_links_at({70, 0}, MadeUpCluster::cut);
    cluster.raise({88, 0}, "symbol_error", 412);
    for (std::uint32_t host = 90; host < 100; ++host) cluster.take_down({host, 1});
    const Judgement judgement = judge(cluster, {.is_long_run = true});
    std::cout << text_report(cluster, judgement, {});
    page::save(page_report(cluster, judgement), words[2]);
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
