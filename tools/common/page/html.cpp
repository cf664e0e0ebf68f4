#include "tools/common/page/html.hpp"

#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::tools::page {

std::string Html::escaped(std::string_view text) {
    constexpr std::string_view kSpecial = "&<>\"'";
    constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    std::string markup;
    for (const char letter : readable(text)) {
        if (const std::size_t index = kSpecial.find(letter); index != std::string_view::npos) {
            markup += kEntities[index];
        } else {
            markup += letter;
        }
    }
    return markup;
}

Html Html::verbatim(Literal markup) {
    Html html;
    html.markup_ = markup.text();
    return html;
}

Html& Html::operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
}

Html element(Literal tag, std::initializer_list<Html::Attribute> attributes, const Html& content) {
    Html html;
    html.markup_.append("<").append(tag.text());
    for (const auto& [name, value] : attributes)
        html.markup_.append(" ").append(name.text()).append("=\"").append(Html::escaped(value)).append("\"");
    html.markup_.append(">").append(content.markup_).append("</").append(tag.text()).append(">");
    return html;
}

}  // namespace btl_rdma::tools::page
