#include "tools/common/page/document.hpp"

#include <algorithm>
#include <cstdio>
#include <span>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/readable.hpp"
#include "tools/common/page/style.hpp"

namespace btl_rdma::tools::page {
namespace {

constexpr Literal kHead = R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
)";

Html line_end() { return Html::verbatim("\n"); }

std::string class_of(Tone tone) {
    constexpr const char* kClasses[] = {"good", "plain", "warning", "bad"};
    return kClasses[static_cast<std::size_t>(tone)];
}

Html table_of(const std::vector<Column>& columns, std::span<const Row> rows) {
    const auto cell = [&](Literal tag, std::size_t column, const Html& content) {
        return columns.at(column).is_number ? element(tag, {{"class", "number"}}, content)
                                            : element(tag, {}, content);
    };
    Html head;
    for (std::size_t i = 0; i < columns.size(); ++i) head += cell("th", i, columns[i].heading);
    Html body;
    for (const Row& row : rows) {
        Html cells;
        for (std::size_t i = 0; i < row.size(); ++i) cells += cell("td", i, row[i]);
        body += element("tr", {}, cells) + line_end();
    }
    const Html parts = element("thead", {}, element("tr", {}, head)) + element("tbody", {}, body);
    return element("div", {{"class", "wide"}}, element("table", {{"class", "list"}}, parts));
}

}  // namespace

Html document(const std::string& title, const Html& body) {
    const Html head =
        Html::verbatim(kHead) + element("title", {}, title) + element("style", {}, Html::verbatim(kStyle));
    const Html main = element("main", {}, element("h1", {}, title) + body);
    return Html::verbatim("<!DOCTYPE html>\n") +
           element("html", {{"lang", "en"}}, element("head", {}, head) + element("body", {}, main)) +
           line_end();
}

void save(const Html& document, const std::string& path) {
    const std::string action = "cannot write " + readable(path);
    FILE* file = checked(std::fopen(path.c_str(), "we"), action);
    const bool is_written = std::fputs(document.markup().c_str(), file) >= 0;
    if (std::fclose(file) != 0 || !is_written) throw Error(action, errno);
}

Html section(const std::string& heading, const Html& content) {
    return line_end() + element("section", {}, element("h2", {}, heading) + content);
}

Html paragraph(const Html& content) { return element("p", {}, content); }

Html note(const Html& content) { return element("p", {{"class", "note"}}, content); }

Html folded(const std::string& label, const Html& content) {
    return element("details", {}, element("summary", {}, label) + content);
}

Html badge(Tone tone, const std::string& word) {
    return element("span", {{"class", "badge " + class_of(tone)}}, word);
}

Html findings(const std::vector<Finding>& list) {
    Html items;
    for (const Finding& finding : list) {
        const Html advice = finding.advice.empty() ? Html() : note(finding.advice);
        items +=
            element("li", {{"class", class_of(finding.tone)}},
                    badge(finding.tone, finding.word) + element("div", {}, paragraph(finding.text) + advice));
    }
    return element("ol", {{"class", "findings"}}, items);
}

Html facts(const std::vector<Fact>& list) {
    Html tiles;
    for (const auto& [label, value] : list)
        tiles += element("div", {}, element("dt", {}, label) + element("dd", {}, value));
    return element("dl", {{"class", "facts"}}, tiles);
}

Html table(const std::vector<Column>& columns, const std::vector<Row>& rows, std::size_t shown) {
    if (rows.size() <= shown) return table_of(columns, rows);
    const std::span all(rows);
    return table_of(columns, all.first(shown)) +
           folded("Show " + std::to_string(rows.size() - shown) + " more",
                  table_of(columns, all.subspan(shown)));
}

Html bars(const std::vector<Bar>& list) {
    double largest = 0;
    for (const Bar& bar : list) largest = std::max(largest, bar.value);
    Html rows;
    for (const auto& [label, value, text] : list) {
        const std::string width =
            value > 0 ? "width:" + std::to_string(100 * value / largest) + "%" : "display:none";
        rows += element("span", {}, label) + element("div", {}, element("i", {{"style", width}})) +
                element("span", {}, text) + line_end();
    }
    return element("div", {{"class", "bars"}}, rows);
}

}  // namespace btl_rdma::tools::page
