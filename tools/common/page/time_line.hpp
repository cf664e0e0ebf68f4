#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "tools/common/page/html.hpp"

namespace btl_rdma::tools::page {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

// "2026-03-01 14:05:09", in UTC.
std::string date_and_time(Time time);

struct Span {
    Time begin;
    Time end;
    std::string text;      // shown when the reader points at it
    bool is_open = false;  // it had not ended at `end`
};

struct Lane {
    std::string label;
    std::vector<Span> spans;
};

// The axis reaches from `begin` to `end`, and further if a span does. Spans that would overlap in the drawing
// become one, so a lane's size is bounded.
Html time_line(std::vector<Lane> lanes, Time begin, Time end);

}  // namespace btl_rdma::tools::page
