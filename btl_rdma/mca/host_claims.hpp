#pragma once

#include <string>

namespace btl_rdma {

// Chooses one of a job's ranks on this host to say what all would say alike.
class HostClaims {
  public:
    // On an application thread, while Open MPI runs.
    HostClaims();
    // True for the first claim to the subject. Any thread may call this.
    [[nodiscard]] bool claim(const std::string& subject) const;

  private:
    std::string prefix_;  // empty if the ranks share no directory
};

}  // namespace btl_rdma
