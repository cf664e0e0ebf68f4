// Observations of a healthy cluster, which a test then spoils.
#pragma once

#include "tools/check/rounds.hpp"

namespace btl_rdma::tools {

struct MadeUpCluster : Observations {
    static constexpr std::uint32_t kRate = 200000;

    // The hosts are n1 and so on, and their ports mlx5_0:1 and so on.
    MadeUpCluster(std::uint32_t count, std::uint8_t rails, bool has_all_pairs = false)
        : meetings(plan_rounds(count, has_all_pairs).meetings) {
        for (std::uint32_t host = 1; host <= count; ++host) hosts.push_back({"n" + std::to_string(host), {}});
        std::ranges::sort(meetings, {}, [](const Meeting& each) { return std::pair(each.from, each.to); });
        for (std::uint8_t rail = 0; rail < rails; ++rail) add_rail(kRate);
    }

    void add_rail(std::uint32_t rate) {
        const auto port = static_cast<std::uint8_t>(hosts.front().ports.size());
        for (HostRecord& host : hosts)
            host.ports.push_back({{PortUse::kUsed, PortKind::kInfiniBand, rate},
                                  "mlx5_" + std::to_string(port) + ":1",
                                  "",
                                  {},
                                  {}});
        for (const Meeting& meeting : meetings) {
            const auto spread = static_cast<float>((7 * meeting.from + 13 * meeting.to) % 10) / 100;
            Link& link = links.emplace_back();
            link.from = {meeting.from, port};
            link.to = {meeting.to, port};
            link.note_success({2 + spread, static_cast<float>(rate) / 8 * (1 - spread)});
        }
    }

    PortRecord& record(End end) { return hosts.at(end.host).ports.at(end.port); }

    void for_links_at(End end, const auto& change) {
        for (Link& link : links) {
            if (link.from == end || link.to == end) change(link);
        }
    }

    void slow_down(End end) {
        for_links_at(end, [](Link& link) { link.latest.fill({2, 1000}); });
    }

    static void cut(Link& link) {
        link.successes = 0;
        link.note_failure("no answer");
    }

    // As if it had been down at the start. It must be the last of its host's ports that is used.
    void take_down(End end) {
        record(end).use = PortUse::kDown;
        record(end).reason = "the port is down";
        if (end.port != 0) {
            std::erase_if(links, [&](const Link& link) { return link.from == end || link.to == end; });
            return;
        }
        for_links_at(end, [](Link& link) {
            link.from.port = link.to.port = kNoPort;
            cut(link);
        });
    }

    void raise(End end, std::string_view counter, std::uint64_t rise) {
        const auto kinds = counter_kinds();
        const auto index = std::ranges::find(kinds, counter, &CounterKind::name) - kinds.begin();
        record(end).rises.push_back({static_cast<std::uint8_t>(index), rise});
    }

    std::vector<Meeting> meetings;
};

}  // namespace btl_rdma::tools
