#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "btl_rdma/parameters/table.hpp"

namespace btl_rdma {

// What the parameters are set to. Names come without the prefix, and must be in the table.
class ParameterValues {
  public:
    // Takes what was typed. A text that is refused leaves the default, and is kept for `error`.
    void set(const Parameter& parameter, std::string_view text);
    // Records an error that `set` cannot see, because only the caller can check it.
    void refuse(const std::string& message);
    // Why the first refused value was refused. Empty if there is none.
    [[nodiscard]] const std::string& error() const { return error_; }

    [[nodiscard]] bool is_set(std::string_view name) const { return values_.contains(name); }
    // The parameter's value, or else its default. A standard parameter has no default here, so it must have
    // been set.
    [[nodiscard]] const ParameterValue& get(std::string_view name) const;
    [[nodiscard]] bool truth(std::string_view name) const { return std::get<bool>(get(name)); }
    [[nodiscard]] std::int64_t number(std::string_view name) const {
        return std::get<std::int64_t>(get(name));
    }
    [[nodiscard]] const std::string& text(std::string_view name) const {
        return std::get<std::string>(get(name));
    }

  private:
    std::map<std::string, ParameterValue, std::less<>> values_;
    std::string error_;
};

}  // namespace btl_rdma
