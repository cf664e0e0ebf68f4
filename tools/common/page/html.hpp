// A piece of a page. Strings become one only by being escaped, and markup only comes from literals, so text
// from a host or a file cannot become markup.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace btl_rdma::tools::page {

// A string that stands in the program's source.
class Literal {
  public:
    consteval Literal(const char* text) : text_(text) {}  // NOLINT(google-explicit-constructor)
    [[nodiscard]] std::string_view text() const { return text_; }

  private:
    std::string_view text_;
};

class Html {
  public:
    Html() = default;
    template <std::convertible_to<std::string_view> Text>
    Html(const Text& text) : markup_(escaped(text)) {}  // NOLINT(google-explicit-constructor)

    static Html verbatim(Literal markup);

    Html& operator+=(const Html& more);
    friend Html operator+(Html left, const Html& right) { return left += right; }

    [[nodiscard]] bool empty() const { return markup_.empty(); }
    [[nodiscard]] const std::string& markup() const { return markup_; }

  private:
    struct Attribute {
        Literal name;
        std::string value;
    };
    friend Html element(Literal tag, std::initializer_list<Attribute> attributes, const Html& content);

    static std::string escaped(std::string_view text);

    std::string markup_;
};

// The values of the attributes are escaped, but a browser interprets some, such as `style` and `href`. Those
// must be made from numbers and literals.
Html element(Literal tag, std::initializer_list<Html::Attribute> attributes, const Html& content = {});

}  // namespace btl_rdma::tools::page
