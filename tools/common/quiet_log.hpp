#pragma once

#include <cerrno>

#include "btl_rdma/base/error_line.hpp"
#include "btl_rdma/base/log.hpp"

namespace btl_rdma::tools {

// Shows warnings only.
class QuietLog final : public Log {
  public:
    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& line) override {
        write_error_line(program_invocation_short_name + (": " + line));
    }
};

}  // namespace btl_rdma::tools
