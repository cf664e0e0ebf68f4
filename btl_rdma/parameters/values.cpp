#include "btl_rdma/parameters/values.hpp"

#include <stdexcept>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma {

void ParameterValues::set(const Parameter& parameter, std::string_view text) {
    values_.erase(parameter.name);
    try {
        if (std::optional<ParameterValue> value = parameter.parse(text))
            values_.emplace(parameter.name, std::move(*value));
    } catch (const ParameterError& error) {
        refuse(error.what());
        // A refused value makes the plugin step aside, which is what btl_rdma_required is meant to rule out.
        // So a refused value of that parameter counts as true.
        if (parameter.name == std::string_view("required")) values_.emplace(parameter.name, true);
    }
}

void ParameterValues::refuse(const std::string& message) {
    if (error_.empty()) error_ = message;
}

const ParameterValue& ParameterValues::get(std::string_view name) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const Parameter* parameter = find_parameter(name);
    if (parameter == nullptr || !parameter->default_value)
        throw std::logic_error("the table has no default for " + std::string(name));
    return *parameter->default_value;
}

}  // namespace btl_rdma
