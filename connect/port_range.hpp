#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace btl_rdma::cpc {

// The services, or port numbers, on which listeners may sit.
class PortRange {
  public:
    // "FIRST-LAST", one number, or empty for any. Throws ParameterError.
    explicit PortRange(const std::string& text);

    // Calls `listen` with one service after another, or with 0 for any, until it does not throw EADDRINUSE.
    // Returns what it returns.
    std::uint16_t claim(const std::function<std::uint16_t(std::uint16_t)>& listen) const;

  private:
    unsigned first_ = 0;
    unsigned last_ = 0;
};

}  // namespace btl_rdma::cpc
