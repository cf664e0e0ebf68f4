// What the check has seen of hosts and links, before any judgement.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"
#include "tools/health/error_counters.hpp"

namespace btl_rdma::tools {

// At the start of the check.
enum class PortUse : std::uint8_t { kUsed, kDown, kUnusable, kLeftOut };

struct PortState {
    PortUse use = PortUse::kUsed;
    // These two are known only of a port that is used.
    PortKind kind = PortKind::kInfiniBand;
    std::uint32_t megabits_per_second = 0;
    // What happened during the check.
    std::uint32_t outages = 0;
    bool has_come_up = false;
    bool is_down = false;  // at the end

    [[nodiscard]] bool flaps() const { return outages > 1 || (outages == 1 && (has_come_up || !is_down)); }
    [[nodiscard]] bool has_died() const { return use == PortUse::kUsed && is_down && !flaps(); }
};

struct PortRecord : PortState {
    std::string name;    // empty if `reason` is about the whole host
    std::string reason;  // why it is not used
    std::vector<ErrorCounter> rises;
    std::vector<ErrorCounter> saturated;  // these could not have risen

    [[nodiscard]] std::string unused_line() const { return name.empty() ? reason : name + ": " + reason; }
};

struct HostRecord {
    std::string name;
    std::vector<PortRecord> ports;  // the used ones first, in the order of the modex entry

    [[nodiscard]] bool has_usable_port() const { return !ports.empty() && ports[0].use == PortUse::kUsed; }
};

// In HostRecord::ports. With virtual functions, a host can have hundreds.
using PortIndex = std::uint32_t;
// The port of a link between two hosts that have no rail.
constexpr PortIndex kNoPort = UINT32_MAX;

// Indices of a host and of one of its ports.
struct End {
    std::uint32_t host = 0;
    PortIndex port = kNoPort;

    auto operator<=>(const End&) const = default;
};

struct Speed {
    float microseconds = 0;          // the round trip of an 8-byte read
    float megabytes_per_second = 0;  // of the slower direction
};

struct LinkCounts {
    End from;  // the end that measures
    End to;
    std::uint32_t successes = 0;
    std::uint32_t failures = 0;
    std::uint32_t failures_in_a_row = 0;  // up to now
    std::uint8_t second_looks = 0;        // measurements that were made because the link was suspect
    bool has_wrong_data = false;
    std::array<Speed, 8> latest{};

    [[nodiscard]] bool has_route() const { return from.port != kNoPort; }
    [[nodiscard]] std::array<End, 2> ends() const { return {from, to}; }

    void note_success(Speed speed) {
        latest.at(successes++ % latest.size()) = speed;
        failures_in_a_row = 0;
    }

    // Other traffic and busy processors only ever make a link look worse, so the best of the latest counts.
    [[nodiscard]] Speed speed() const {
        Speed best = latest.front();
        for (const Speed& each : std::span(latest).first(std::min<std::size_t>(successes, latest.size()))) {
            best = {std::min(best.microseconds, each.microseconds),
                    std::max(best.megabytes_per_second, each.megabytes_per_second)};
        }
        return best;
    }
};

struct Link : LinkCounts {
    std::string failure;  // the latest, unless an earlier one was wrong data

    void note_failure(const std::string& text, bool is_wrong_data = false) {
        if (!has_wrong_data) failure = text;
        has_wrong_data = has_wrong_data || is_wrong_data;
        ++failures;
        ++failures_in_a_row;
    }
};

struct Observations {
    std::vector<HostRecord> hosts;
    std::vector<Link> links;  // in the order of their hosts
    std::chrono::seconds length{};

    [[nodiscard]] const PortRecord& port(End end) const { return hosts.at(end.host).ports.at(end.port); }
    // "n1 mlx5_0:1 to n2 mlx5_0:1"
    [[nodiscard]] std::string name_of(const Link& link) const {
        const auto text = [&](End end) {
            return hosts[end.host].name + (link.has_route() ? " " + port(end).name : "");
        };
        return text(link.from) + " to " + text(link.to);
    }
};

}  // namespace btl_rdma::tools
