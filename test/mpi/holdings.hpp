// What a process holds of the things that could creep.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace btl_rdma::test {

inline long count_entries(const char* directory) {
    return std::distance(std::filesystem::directory_iterator(directory), {});
}

inline long count_descriptors() { return count_entries("/proc/self/fd"); }
inline long count_threads() { return count_entries("/proc/self/task"); }

inline long count_mappings() {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

// What is in use in all arenas, and in chunks that have a mapping of their own.
inline long heap_kib() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<long>((heap.uordblks + heap.hblkhd) / 1024);
}

inline long status_kib(const char* field) {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != field) {
    }
    long kib = -1;
    status >> kib;
    return kib;
}

inline long resident_kib() { return status_kib("VmRSS:"); }
// By the kernel's account, so always 0 on the simulated fabric.
inline long pinned_kib() { return status_kib("VmPin:"); }

}  // namespace btl_rdma::test
