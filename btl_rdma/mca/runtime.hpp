// The process's name, the modex and messages to the user.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "btl_rdma/mca/host_claims.hpp"
#include "btl_rdma/mca/say.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma {

PeerName own_name();
std::string own_host();
std::uint32_t job_size();
std::uint32_t processes_on_host();
std::uint32_t rank_on_host();
// A directory that the job's processes on this host share, and that the launcher removes; or empty.
std::string session_directory();
// Throws Error.
void publish_modex(const std::vector<std::uint8_t>& modex);

class OpenMpiRuntime final : public Runtime {
  public:
    OpenMpiRuntime();

    void explain(const std::string& line) override;
    void trace(const std::string& line) override;
    void warn(const std::string& line) override { say(line); }
    // For what all ranks of a host would say alike. On application threads only.
    static void warn_once_per_host(const std::string& line);
    static bool is_first_on_host(const std::string& subject);

    std::optional<std::vector<std::uint8_t>> fetch_modex(PeerName peer) override;
    void expect_traffic() override;
    void warn_for_host(const std::string& subject, const std::string& line) override {
        if (claims_.speaks_for(subject)) say(line);
    }
    void report_failure(const std::string& message) override;
    void note_fault(const report::Fault& fault) override;

  private:
    int verbosity_;
    HostClaims claims_;
};

}  // namespace btl_rdma
