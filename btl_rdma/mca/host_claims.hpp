#pragma once

#include <set>
#include <string>

#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// Chooses one of a job's ranks on this host to say what all would say alike.
class HostClaims {
  public:
    // On an application thread, while Open MPI runs.
    HostClaims();
    // True for the first claim to the subject. Any thread may call this.
    [[nodiscard]] bool claim(const std::string& subject) const;

    // True if this rank is to speak of the outage, which no other has done. Only that rank gets true for its
    // end. One thread at a time.
    [[nodiscard]] bool claim_outage(const std::string& subject, report::Time began);
    [[nodiscard]] bool end_outage(const std::string& subject);

  private:
    [[nodiscard]] std::string path_of(const std::string& subject) const;
    // Holds the subject for so long, unless another rank held it at the time `since`.
    [[nodiscard]] bool hold(const std::string& subject, report::Time since,
                            std::chrono::seconds length) const;

    std::set<std::string> outages_;
    std::string prefix_;  // empty if the ranks share no directory
};

}  // namespace btl_rdma
