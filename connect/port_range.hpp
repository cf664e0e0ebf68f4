#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace btl_rdma::cpc {

// The port numbers that listeners may take: btl_rdma_port_range.
class PortRange {
  public:
    // `text` is "FIRST-LAST", one number, or empty for any port. Throws ParameterError.
    explicit PortRange(const std::string& text);

    // Calls `listen` with one port number after another, or with 0 for any, until it does not throw
    // for a number that is taken. Returns what `listen` returns.
    std::uint16_t claim(const std::function<std::uint16_t(std::uint16_t)>& listen) const;

  private:
    unsigned first_ = 0;
    unsigned last_ = 0;
};

}  // namespace btl_rdma::cpc
