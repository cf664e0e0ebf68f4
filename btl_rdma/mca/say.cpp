#include "btl_rdma/mca/say.hpp"

#include <unistd.h>

#include <array>

#include "btl_rdma/base/error_line.hpp"

namespace btl_rdma {

std::string system_host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

void say(const std::string& line) {
    write_error_line("[" + system_host_name() + ":" + std::to_string(getpid()) + "] btl_rdma: " + line);
}

}  // namespace btl_rdma
