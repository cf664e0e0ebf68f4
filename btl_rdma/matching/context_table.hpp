#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "btl_rdma/matching/context.hpp"

namespace btl_rdma::matching {

// Finds the context of a message, and keeps messages that have come before their context exists.
class ContextTable {
  public:
    struct Stray {
        std::uint32_t number;  // if it has no name
        std::optional<ContextName> name;
        Kind kind;
        std::vector<std::byte> message;
    };

    [[nodiscard, gnu::always_inline]] Context* find(std::uint32_t number) const {
        const std::uint32_t index = number & Context::kIndexMask;
        Context* const context = index < by_index_.size() ? by_index_[index] : nullptr;
        return context != nullptr && context->number == number ? context : nullptr;
    }
    [[nodiscard]] Context* find_also_retired(std::uint32_t number) const {
        if (Context* const context = find(number)) return context;
        const auto found = retired_.find(number);
        return found != retired_.end() ? found->second : nullptr;
    }
    [[nodiscard]] Context* find(ContextName name) const {
        const auto found = by_name_.find(name);
        return found != by_name_.end() ? found->second : nullptr;
    }

    // Returns the strays that may be the context's. Those of an earlier context in its place are dropped.
    std::vector<Stray> add(Context& context) {
        const std::uint32_t index = context.number & Context::kIndexMask;
        if (index >= by_index_.size()) by_index_.resize(index + 1);
        by_index_[index] = &context;
        if (context.name) by_name_[*context.name] = &context;
        std::vector<Stray> own;
        for (Stray& stray : std::exchange(strays_, {})) {
            // Nobody can know a named context's number before it exists.
            if (stray.name == context.name && (stray.name || stray.number == context.number)) {
                own.push_back(std::move(stray));
            } else if (stray.name || (stray.number & Context::kIndexMask) != index) {
                strays_.push_back(std::move(stray));
            }
        }
        return own;
    }
    void remove(const Context& context) {
        by_index_[context.number & Context::kIndexMask] = nullptr;
        if (context.name) by_name_.erase(*context.name);
    }
    // Frees the context's index for another.
    void retire(Context& context) {
        by_index_[context.number & Context::kIndexMask] = nullptr;
        retired_[context.number] = &context;
    }
    void keep(Stray stray) { strays_.push_back(std::move(stray)); }

  private:
    std::vector<Context*> by_index_;
    std::map<ContextName, Context*> by_name_;
    std::map<std::uint32_t, Context*> retired_;
    std::vector<Stray> strays_;
};

}  // namespace btl_rdma::matching
