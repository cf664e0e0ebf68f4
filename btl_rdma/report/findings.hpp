// What a job's picture means. docs/reports.md explains each kind of finding.
#pragma once

#include <array>
#include <string_view>

#include "btl_rdma/report/picture.hpp"

namespace btl_rdma::report {

enum class Severity : std::uint8_t { kFault, kWarning, kAdvice };
inline constexpr auto kSeverityNames = std::to_array<std::string_view>({"fault", "warning", "advice"});
inline constexpr auto kSeverityLabels = std::to_array<std::string_view>({"Fault", "Warning", "Advice"});

// All text in it is safe for a terminal. The names in `hosts` and `ports` are as the records have them.
struct Finding {
    Severity severity = Severity::kFault;
    std::string_view kind;  // "port-down"; scripts may rely on it
    std::string text;       // one or more sentences on what happened
    std::string advice;     // and on what to do
    Names hosts{};          // the hosts that it is about, without their peers
    std::set<HostPort> ports{};
};

// The most important comes first, and a healthy job has none.
std::vector<Finding> findings_of(const Picture& picture);

// The parts of that.
void add_fault_findings(const Picture& picture, std::vector<Finding>& findings);
void add_rail_findings(const Picture& picture, std::vector<Finding>& findings);

// "port mlx5_0:1 on n3", "ports mlx5_0:1 and mlx5_1:1 on n[1-8]"
std::string ports_text(const std::set<HostPort>& ports);
// "ranks 4-7 on n2"
std::string group_text(const RankGroup& group);
std::string capitalized(std::string text);

}  // namespace btl_rdma::report
