// The kernel's view of this process's address space.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

struct Mapping {
    AddressRange range;
    unsigned permissions = 0;  // 1 read, 2 write, 4 execute, 8 shared
    std::uint64_t inode = 0;
    bool is_reserve = false;  // anonymous and inaccessible: room for a neighbour to grow into

    bool operator==(const Mapping&) const = default;
};

// Looks up the process's mappings, and allocates nothing. Only one thread at a time may use an object.
class Mappings {
  public:
    // One pass over /proc/self/maps, in the order of addresses.
    class Listing {
      public:
        explicit Listing(const Mappings& mappings) : mappings_(mappings) {}
        std::optional<Mapping> next();
        [[nodiscard]] bool is_complete() const { return is_complete_; }

      private:
        const Mappings& mappings_;
        std::array<char, 4096> buffer_{};
        std::string_view unread_;
        off_t offset_ = 0;
        bool is_complete_ = false;
    };

    Mappings();

    [[nodiscard]] bool is_available() const { return static_cast<bool>(listing_); }
    // Whether the kernel has the PROCMAP_QUERY ioctl of Linux 6.11. Without it, each look-up reads
    // /proc/self/maps from its start.
    [[nodiscard]] bool can_query() const { return can_query_; }
    [[nodiscard]] std::uint64_t lines_read() const { return lines_read_; }

    // The whole mappings that hold `range`, and a reserve that follows them. Nothing if the range has a hole.
    [[nodiscard]] std::optional<AddressRange> around(AddressRange range) const;

    // Counts the mappings that have the permissions and the file of the one before. Only those could have
    // merged with it, now or once the gap between them is filled.
    [[nodiscard]] std::size_t count_fragments() const;

    // Both look-ups give the mapping that holds the address, or else the next one.
    [[nodiscard]] std::optional<Mapping> query(std::uintptr_t address) const;
    [[nodiscard]] std::optional<Mapping> search_listing(std::uintptr_t address) const;

  private:
    UniqueFd listing_;
    bool can_query_;
    mutable std::uint64_t lines_read_ = 0;
};

}  // namespace btl_rdma
