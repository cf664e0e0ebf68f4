#pragma once

#include <map>
#include <string>

namespace btl_rdma {

// Chooses one of a job's ranks on this host to say what all would say alike.
class HostClaims {
  public:
    // On an application thread, while Open MPI runs.
    HostClaims();
    // True for the first claim to the subject. Any thread may call this.
    [[nodiscard]] bool claim(const std::string& subject) const;
    // The same, but true again for each later call by the rank that has won. One thread at a time.
    [[nodiscard]] bool speaks_for(const std::string& subject);

  private:
    std::map<std::string, bool> subjects_;
    std::string prefix_;  // empty if the ranks share no directory
};

}  // namespace btl_rdma
