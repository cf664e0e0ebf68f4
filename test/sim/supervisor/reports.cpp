#include <cstdio>
#include <vector>

#include "test/sim/core/connections.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

std::string name_of(const Process& process) {
    const std::string rank = process.rank < 0 ? "" : " rank " + std::to_string(process.rank);
    return "n" + std::to_string(process.host + 1) + " pid " + std::to_string(process.pid) + rank;
}

// Returns how many of them were the program's to destroy.
int remove_objects(const Process& process, Kind kind) {
    std::vector<std::pair<uint32_t, uint32_t>> names;  // not pointers: one removal can bring about others
    for_each_object(kind, [&](const Object& object) {
        if (object.owner == &process) names.emplace_back(object.scope, object.number);
    });
    int leaked = 0;
    for (const auto& [scope, number] : names) {
        Object* object = find_object(kind, scope, number);
        if (!object) continue;
        if (!object->library_owned) ++leaked;
        if (kind == Kind::kCmId)
            remove_id(static_cast<CmId&>(*object));
        else
            remove_verbs_object(*object);
    }
    return leaked;
}

}  // namespace

bool clean_up_after(Process& process) {
    std::string leaks;
    for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
        const int count = process.live[kind] ? remove_objects(process, static_cast<Kind>(kind)) : 0;
        if (count)
            leaks.append(leaks.empty() ? "" : ", ")
                .append(std::to_string(count) + " ")
                .append(kKindNames[kind]);
    }
    if (!leaks.empty() && (options().no_leaks || options().verbose)) {
        fprintf(stderr, "sim: %s leaked %s\n", name_of(process).c_str(), leaks.c_str());
    }
    return !leaks.empty();
}

void print_counts() {
    for (const Process* process = fabric().processes.front(); process; process = process->next) {
        const Counts& counts = process->counts;
        if (counts.qps_created + counts.registrations + counts.sa_queries == 0) continue;
        fprintf(stderr,
                "sim: %s: send_requests=%lu send_doorbells=%lu receive_requests=%lu receive_doorbells=%lu "
                "completions=%lu bytes=%lu registrations=%lu peak_pinned=%lu qps_created=%lu peak_qps=%lu "
                "sa_queries=%lu\n",
                name_of(*process).c_str(), counts.send_requests, counts.send_doorbells,
                counts.receive_requests, counts.receive_doorbells, counts.completions, counts.bytes,
                counts.registrations, counts.peak_pinned, counts.qps_created, counts.peak_qps,
                counts.sa_queries);
    }
    fprintf(stderr, "sim: breaks=%lu\n", fabric().breaks);
}

bool print_broken_rules() {
    bool any = false;
    for (size_t rule = 0; rule < kRuleNames.size(); ++rule) {
        if (fabric().broken[rule] == 0) continue;
        fprintf(stderr, "sim: the run fails: rule %s was broken %u times\n", kRuleNames[rule],
                fabric().broken[rule]);
        any = true;
    }
    return any;
}

}  // namespace btl_rdma::sim
