#pragma once

#include <cstdio>
#include <string>

namespace btl_rdma {

// Writes a line to stderr in one piece. Newer versions of glibc's fprintf write 128 bytes at a time, and a
// launcher then mixes the lines of different ranks.
inline void write_error_line(const std::string& line) { std::fputs((line + '\n').c_str(), stderr); }

}  // namespace btl_rdma
