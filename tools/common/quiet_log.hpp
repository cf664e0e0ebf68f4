#pragma once

#include <cerrno>
#include <cstdio>

#include "btl_rdma/base/log.hpp"

namespace btl_rdma::tools {

// Shows warnings only.
class QuietLog final : public Log {
  public:
    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& line) override {
        std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, line.c_str());
    }
};

}  // namespace btl_rdma::tools
