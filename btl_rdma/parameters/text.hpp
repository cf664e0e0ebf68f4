// The text that a user typed, on its way in and on its way back out in a message.
#pragma once

#include <string>
#include <string_view>

namespace btl_rdma {

// Drops the blanks, line ends and pairs of quotes around the text.
std::string_view unquoted(std::string_view text);
// As `unquoted`, and also drops a trailing comment, which Open MPI takes for a part of the value.
std::string_view without_comment(std::string_view text);

// Writes control characters as \xNN, so that a message stays one line and cannot steer a terminal.
std::string printable(std::string_view text);

}  // namespace btl_rdma
