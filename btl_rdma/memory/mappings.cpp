#include "btl_rdma/memory/mappings.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <charconv>
#include <string>
#include <string_view>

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

// "7f00-7f80 ---p 00000000 00:00 0 ..."
Mapping parse(std::string_view line) {
    Mapping mapping;
    const char* end = line.data() + line.size();
    const char* dash = std::from_chars(line.data(), end, mapping.range.begin, 16).ptr;
    if (dash == end) return {};
    const std::string_view rest(std::from_chars(dash + 1, end, mapping.range.end, 16).ptr, end);
    mapping.is_reserve = rest.starts_with(" ---p 00000000 00:00 0");
    return mapping;
}

}  // namespace

Mappings::Mappings()
    : listing_(open("/proc/self/maps", O_RDONLY | O_CLOEXEC)), can_query_(query(0).has_value()) {}

std::optional<Mapping> Mappings::query(std::uintptr_t address) const {
    Query query{.options = kCoveringOrNext, .address = address};
    if (ioctl(listing_.get(), kQueryRequest, &query) != 0) return std::nullopt;
    return Mapping{{query.begin, query.end}, query.permissions == 0 && query.inode == 0};
}

std::optional<Mapping> Mappings::search_listing(std::uintptr_t address) const {
    std::string text;
    std::array<char, 4096> piece{};
    for (off_t offset = 0;;) {
        const ssize_t length = pread(listing_.get(), piece.data(), piece.size(), offset);
        if (length <= 0) return std::nullopt;
        offset += length;
        text.append(piece.data(), length);
        std::size_t start = 0;
        for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
            const Mapping mapping = parse(std::string_view(text).substr(start, end - start));
            if (address < mapping.range.end) return mapping;
        }
        text.erase(0, start);
    }
}

std::optional<AddressRange> Mappings::around(AddressRange range) const {
    const auto holding = [this](std::uintptr_t address) {
        const std::optional<Mapping> mapping = can_query_ ? query(address) : search_listing(address);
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
