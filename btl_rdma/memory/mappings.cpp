#include "btl_rdma/memory/mappings.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <charconv>

namespace btl_rdma {
namespace {

// The kernel's procmap_query, which the headers of the build may be too old for.
struct Query {
    std::uint64_t size = sizeof(Query);
    std::uint64_t options = 0;
    std::uint64_t address = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t permissions = 0;
    std::uint64_t page_size = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    std::array<std::uint64_t, 4> device_and_names{};
};
constexpr unsigned long kQueryRequest = _IOWR('f', 17, Query);
constexpr std::uint64_t kCoveringOrNext = 0x10;

Mapping describe(AddressRange range, unsigned permissions, std::uint64_t inode) {
    return {range, permissions, inode, permissions == 0 && inode == 0};
}

std::string_view take_field(std::string_view& line, char separator) {
    const std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    return field;
}

std::uint64_t number_in(std::string_view field, int base) {
    std::uint64_t number = 0;
    std::from_chars(field.data(), field.data() + field.size(), number, base);
    return number;
}

// "7f00-7f80 ---p 00000000 00:00 0 ..."
Mapping parse(std::string_view line) {
    const std::uintptr_t begin = number_in(take_field(line, '-'), 16);
    const std::uintptr_t end = number_in(take_field(line, ' '), 16);
    constexpr std::string_view kLetters = "rwxs";
    unsigned permissions = 0;
    for (const char letter : take_field(line, ' ')) {
        if (const std::size_t bit = kLetters.find(letter); bit != std::string_view::npos)
            permissions |= 1U << bit;
    }
    take_field(line, ' ');  // the offset
    take_field(line, ' ');  // the device
    return describe({begin, end}, permissions, number_in(take_field(line, ' '), 10));
}

std::optional<Mapping> advance_to(Mappings::Listing& listing, std::uintptr_t address) {
    std::optional<Mapping> mapping = listing.next();
    while (mapping && mapping->range.end <= address) mapping = listing.next();
    return mapping;
}

}  // namespace

std::optional<Mapping> Mappings::Listing::next() {
    std::array<char, 128> line{};  // all but the path
    for (std::size_t length = 0;;) {
        if (unread_.empty()) {
            const ssize_t count = pread(mappings_.listing_.get(), buffer_.data(), buffer_.size(), offset_);
            is_complete_ = count == 0;
            if (count <= 0) return std::nullopt;
            offset_ += count;
            unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
        }
        const std::size_t available = unread_.size();
        const std::string_view part = take_field(unread_, '\n');
        length += part.copy(line.data() + length, line.size() - length);
        if (part.size() == available) continue;
        ++mappings_.lines_read_;
        return parse({line.data(), length});
    }
}

Mappings::Mappings()
    : listing_(open("/proc/self/maps", O_RDONLY | O_CLOEXEC)), can_query_(query(0).has_value()) {}

std::optional<Mapping> Mappings::query(std::uintptr_t address) const {
    Query query{.options = kCoveringOrNext, .address = address};
    if (ioctl(listing_.get(), kQueryRequest, &query) != 0) return std::nullopt;
    return describe({query.begin, query.end}, static_cast<unsigned>(query.permissions), query.inode);
}

std::optional<Mapping> Mappings::search_listing(std::uintptr_t address) const {
    Listing listing(*this);
    return advance_to(listing, address);
}

std::size_t Mappings::count_fragments() const {
    Listing listing(*this);
    std::size_t count = 0;
    for (std::optional<Mapping> last = listing.next(), next; last && (next = listing.next()); last = next) {
        if (next->permissions == last->permissions && next->inode == last->inode) ++count;
    }
    return count;
}

std::optional<AddressRange> Mappings::around(AddressRange range) const {
    Listing listing(*this);
    const auto holding = [&](std::uintptr_t address) {
        const std::optional<Mapping> mapping = can_query_ ? query(address) : advance_to(listing, address);
        return mapping && mapping->range.begin <= address ? mapping : std::nullopt;
    };
    std::optional<Mapping> mapping = holding(range.begin);
    if (!mapping) return std::nullopt;
    AddressRange whole = mapping->range;
    while ((mapping = holding(whole.end)) && (whole.end < range.end || mapping->is_reserve)) {
        whole.end = mapping->range.end;
    }
    return whole.contains(range) ? std::optional(whole) : std::nullopt;
}

}  // namespace btl_rdma
