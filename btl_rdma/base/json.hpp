// JSON text, for the report and the tools.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstdio>
#include <string>
#include <string_view>

namespace btl_rdma {

class Json {
  public:
    // NOLINTBEGIN(google-explicit-constructor): it stands in for any value
    Json() : text_("null") {}
    Json(bool value) : text_(value ? "true" : "false") {}
    Json(std::integral auto value) : text_(std::to_string(value)) {}
    Json(double value) : text_(std::isfinite(value) ? thousandths(value) : "null") {}
    Json(const std::string& value) : text_(quote(value)) {}
    Json(const char* value) : text_(quote(value)) {}
    // NOLINTEND(google-explicit-constructor)

    static Json object() { return verbatim("{}"); }
    static Json array() { return verbatim("[]"); }

    // To an object.
    Json& set(std::string_view key, const Json& value) { return append(quote(key) + ": " + value.text_); }
    // To an array.
    Json& add(const Json& value) { return append(value.text_); }

    [[nodiscard]] const std::string& text() const { return text_; }

  private:
    static Json verbatim(const char* text) {
        Json json;
        json.text_ = text;
        return json;
    }

    Json& append(const std::string& member) {
        text_.insert(text_.size() - 1, text_.size() > 2 ? ", " + member : member);
        return *this;
    }

    // Not by printf's %f, which follows the application's locale.
    static std::string thousandths(double value) {
        std::array<char, 32> text{};
        const long long scaled = std::llround(std::abs(value) * 1000);
        std::snprintf(text.data(), text.size(), "%s%lld.%03lld", value < 0 ? "-" : "", scaled / 1000,
                      scaled % 1000);
        return text.data();
    }

    // Bytes beyond ASCII are escaped too, since names from the system need not be UTF-8.
    static std::string quote(std::string_view text) {
        std::string quoted = "\"";
        for (const unsigned char byte : text) {
            if (byte < ' ' || byte > '~') {
                std::array<char, sizeof "\\u0000"> escape{};
                std::snprintf(escape.data(), escape.size(), "\\u%04x", byte);
                quoted += escape.data();
                continue;
            }
            if (byte == '"' || byte == '\\') quoted += '\\';
            quoted += static_cast<char>(byte);
        }
        return quoted + '"';
    }

    std::string text_;
};

}  // namespace btl_rdma
