#include "btl_rdma/memory/pages.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>

#include "btl_rdma/fabric/host/sysfs.hpp"

namespace btl_rdma {
namespace {

void unmap(AddressRange range) {
    if (range.size() != 0) munmap(range.address(), range.size());
}

AddressRange map_aligned(std::size_t size, std::size_t alignment) {
    const std::size_t padded = size + alignment - page_size();
    if (padded < size) return {};
    void* address = mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return {};
    const AddressRange mapped = AddressRange::of(address, padded);
    const std::uintptr_t begin = (mapped.begin + alignment - 1) / alignment * alignment;
    unmap({mapped.begin, begin});
    unmap({begin + size, mapped.end});
    return {begin, begin + size};
}

void prefer_node(AddressRange range, int node) {
    constexpr int kMaxNodes = 1024;
    constexpr int kWordBits = 8 * sizeof(unsigned long);
    if (node < 0 || node >= kMaxNodes) return;
    std::array<unsigned long, kMaxNodes / kWordBits> nodes{};
    nodes[node / kWordBits] = 1UL << node % kWordBits;
    syscall(SYS_mbind, range.begin, range.size(), MPOL_PREFERRED, nodes.data(), kMaxNodes + 1UL, 0);
}

}  // namespace

std::size_t huge_page_size() noexcept {
    static const std::size_t size =
        read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").value_or(0);
    return size;
}

Pages::Pages(std::size_t size, int numa_node) noexcept {
    const bool is_huge = huge_page_size() != 0 && size >= huge_page_size();
    range_ =
        map_aligned(AddressRange{0, size}.whole_pages().size(), is_huge ? huge_page_size() : page_size());
    if (range_.size() == 0) return;
    // The advice below only improves speed or saves memory, so a refusal is no failure.
    if (is_huge) madvise(range_.address(), range_.size(), MADV_HUGEPAGE);
    madvise(range_.address(), range_.size(), MADV_DONTFORK);
    prefer_node(range_, numa_node);
}

Pages::~Pages() { unmap(range_); }

}  // namespace btl_rdma
