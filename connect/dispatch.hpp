// Which connector may serve which port.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connect/modex_entry.hpp"
#include "connect/settings.hpp"

namespace btl_rdma::cpc {

class Dispatch {
  public:
    // Throws ParameterError.
    explicit Dispatch(const ConnectSettings& settings);

    // A sentence on why the connector may not serve the port, or nothing if it may. Looks only at the
    // settings and at the port's description.
    [[nodiscard]] std::optional<std::string> objection(ConnectorKind kind, const PortDescription& port) const;
    // Whether oob, which may not serve the port, is to repair its connections all the same.
    [[nodiscard]] bool lets_oob_repair(const Port& port) const;

  private:
    std::vector<std::string> included_;
    std::vector<std::string> excluded_;
};

}  // namespace btl_rdma::cpc
