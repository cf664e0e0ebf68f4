// Messages to the user. They use nothing of Open MPI, so they work from any thread and at any stage.
#pragma once

#include <string>

namespace btl_rdma {

std::string system_host_name();
void say(const std::string& line);

}  // namespace btl_rdma
