#include <gtest/gtest.h>

#include <random>

#include "tools/common/page/heat_map.hpp"
#include "tools/common/page/time_line.hpp"

namespace btl_rdma::tools::page {
namespace {

HeatMap map_of(std::size_t count, HeatMap::Merge merge = HeatMap::Merge::kSum) {
    std::vector<std::string> hosts(count);
    for (std::size_t i = 0; i < count; ++i) hosts[i] = "n" + std::to_string(i);
    return {hosts, {[](double value) { return std::to_string(static_cast<int>(value)); }, merge}};
}

bool has(const Html& html, std::string_view part) { return html.markup().find(part) != std::string::npos; }

TEST(Page, TextIsEscapedInContentAndInAttributes) {
    EXPECT_EQ(element("p", {{"title", "\"'><"}}, "<b>&\xff").markup(),
              R"(<p title="&quot;&#39;&gt;&lt;">&lt;b&gt;&amp;\xff</p>)");
}

TEST(Page, ACellIsDrawnInItsSendersRow) {
    HeatMap map = map_of(20);
    for (const std::size_t to : {3, 4, 9}) map.add(7, to, 80);
    map.add(0, 19, 15);
    map.mark(2, 0);
    const Html html = map.html();
    EXPECT_TRUE(has(html, R"(class="s7" data-value="70 to 80" d="M0 7.5m3 0h2m4 0h1")"));
    EXPECT_TRUE(has(html, R"(class="s1" data-value="10 to 20" d="M0 0.5m19 0h1")"));
    EXPECT_TRUE(has(html, R"(data-value="failed" d="M0 2.5m0 0h1")"));
}

TEST(Page, ACellKeepsTheValueThatItsMapAsksFor) {
    using enum HeatMap::Merge;
    for (const auto& [merge, cell] : {std::pair(kSum, ">8</td>"), {kLeast, ">3</td>"}, {kMost, ">5</td>"}}) {
        HeatMap map = map_of(2, merge);
        map.add(0, 1, 3);
        map.add(0, 1, 5);
        EXPECT_TRUE(has(map.html(), cell));
    }
}

TEST(Page, AHeatMapOfNoiseStaysSmallForAnyNumberOfHosts) {
    std::mt19937 random(1);
    for (const std::size_t hosts : {512, 20'000}) {
        HeatMap map = map_of(hosts);
        for (int i = 0; i < 500'000; ++i) map.add(random() % hosts, random() % hosts, 100 + random() % 900);
        EXPECT_LT(map.html().markup().size(), 2U << 20);
    }
}

TEST(Page, AWeekOfFlapsMakesASmallTimeLine) {
    Lane lane{"port", {}};
    for (Time time; time < Time(std::chrono::days(7)); time += std::chrono::minutes(1))
        lane.spans.push_back({time, time + std::chrono::seconds(1), "down"});
    const Html html = time_line({lane}, {}, {});
    EXPECT_LT(html.markup().size(), 50'000U);
    EXPECT_TRUE(has(html, "Jan 03 00:00"));
}

}  // namespace
}  // namespace btl_rdma::tools::page
