#include "btl_rdma/mca/say.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>

namespace btl_rdma {

std::string system_host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

void say(const std::string& line) {
    const std::string text =
        "[" + system_host_name() + ":" + std::to_string(getpid()) + "] btl_rdma: " + line + "\n";
    std::fputs(text.c_str(), stderr);
}

}  // namespace btl_rdma
