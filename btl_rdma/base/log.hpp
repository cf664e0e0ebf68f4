#pragma once

#include <string>

namespace btl_rdma {

// Where text goes. Callable from any thread; the sink adds the plugin's name and the host.
class Log {
  public:
    virtual ~Log() = default;
    // Decisions about ports and connectors, for `btl_base_verbose 10`.
    virtual void explain(const std::string& line) = 0;
    // Events of single connections, for `btl_base_verbose 30`.
    virtual void trace(const std::string& line) = 0;
    // Always shown.
    virtual void warn(const std::string& line) = 0;
};

}  // namespace btl_rdma
