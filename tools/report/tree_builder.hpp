// Builds nlohmann's tree from its parser's events. Most of a large job's files are lists of counts, and a
// node for each count would nearly double the time, so such a list becomes one binary node of 64-bit words.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma::report {

using Tree = nlohmann::json;

class TreeBuilder {
  public:
    TreeBuilder(Tree& root, std::size_t text_size) : slot_(&root), text_size_(text_size) {}

    bool null() { return add(nullptr); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(std::int64_t value) { return add(value); }
    bool number_float(double value, const std::string& /*text*/) { return add(value); }
    bool string(std::string& value) { return add(value); }
    bool binary(Tree::binary_t& /*value*/) { return false; }  // text has none

    bool number_unsigned(std::uint64_t value) {
        if (!is_in_list() || !open_.back()->empty()) return add(value);
        counts_.push_back(value);
        return true;
    }

    bool start_object(std::size_t /*size*/) { return start(Tree::object()); }
    bool start_array(std::size_t /*size*/) { return start(Tree::array()); }

    bool key(std::string& name) {
        slot_ = &(*open_.back())[name];
        return true;
    }

    bool end_object() {
        open_.pop_back();
        return true;
    }

    bool end_array() {
        if (!counts_.empty()) {
            const auto* bytes = reinterpret_cast<const std::uint8_t*>(counts_.data());
            *open_.back() = Tree::binary({bytes, bytes + counts_.size() * sizeof(std::uint64_t)});
            counts_.clear();
        }
        return end_object();
    }

    [[noreturn]] bool parse_error(std::size_t byte, const std::string& /*token*/,
                                  const Tree::exception& error) const {
        if (dynamic_cast<const Tree::out_of_range*>(&error) != nullptr)
            throw Error("it holds a number that is too large");
        if (byte > text_size_) throw Error("it is cut off after " + std::to_string(text_size_) + " bytes");
        throw Error("it is not JSON (at byte " + std::to_string(byte) + ")");
    }

  private:
    [[nodiscard]] bool is_in_list() const { return !open_.empty() && open_.back()->is_array(); }

    bool add(Tree value) {
        if (is_in_list()) {
            // The list is not all counts after all.
            for (const std::uint64_t count : counts_) open_.back()->push_back(count);
            counts_.clear();
            slot_ = &open_.back()->emplace_back();
        }
        *slot_ = std::move(value);
        return true;
    }

    bool start(Tree container) {
        add(std::move(container));
        open_.push_back(slot_);
        return true;
    }

    Tree* slot_;  // where the next value goes, or the last one went
    std::size_t text_size_;
    std::vector<Tree*> open_;
    std::vector<std::uint64_t> counts_;
};

}  // namespace btl_rdma::report
