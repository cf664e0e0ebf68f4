// The kernel's view of this process's address space.
#pragma once

#include <cstdint>
#include <optional>

#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

struct Mapping {
    AddressRange range;
    bool is_reserve = false;  // anonymous and inaccessible: room for a neighbour to grow into

    bool operator==(const Mapping&) const = default;
};

// Both look-ups give the mapping that holds the address, or else the next one.
class Mappings {
  public:
    Mappings();

    // The whole mappings that hold `range`, and a reserve that follows them. Nothing if the range has a hole.
    [[nodiscard]] std::optional<AddressRange> around(AddressRange range) const;

    // Needs Linux 6.11.
    [[nodiscard]] std::optional<Mapping> query(std::uintptr_t address) const;
    [[nodiscard]] std::optional<Mapping> search_listing(std::uintptr_t address) const;

  private:
    Descriptor listing_;
    bool can_query_;
};

}  // namespace btl_rdma
