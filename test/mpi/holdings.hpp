// What a process holds of the things that could creep.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace btl_rdma::test {

inline long count_entries(const char* directory) {
    return std::distance(std::filesystem::directory_iterator(directory), {});
}

inline long count_descriptors() { return count_entries("/proc/self/fd"); }
inline long count_threads() { return count_entries("/proc/self/task"); }

// By the kernel's account, so always 0 on the simulated fabric.
inline long pinned_kib() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmPin:") {
    }
    long kib = -1;
    status >> kib;
    return kib;
}

}  // namespace btl_rdma::test
