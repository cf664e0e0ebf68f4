// Lets a test program read the counts of its host, and wait until they are final.
#include "test/sim/core/counts.hpp"

#include <optional>

#include "test/sim/adapter/engine.hpp"

namespace btl_rdma::sim {
namespace {

// With no `where`, a count of ports or devices is the sum over the host.
std::optional<uint64_t> look_up(std::string_view name, const char* where) {
    const Guard guard;
    const int host = current_host();
    std::optional<uint64_t> sum;
    const auto add = [&](const auto& subject) {
        for (const auto& [known, count] : named_counts(subject)) {
            if (name == known) sum = sum.value_or(0) + count;
        }
    };
    for (const Port& port : ports_of(host)) {
        if (where && &port != find_port(host, where)) continue;
        add(port);
        if (port.bonded) add(port.members);
    }
    for (const Device& device : devices_of(host)) {
        if (!where || &device == find_device(host, where)) add(device);
    }
    if (!where) {
        add(fabric().hosts[host]);
        add(fabric());
    }
    return sum;
}

}  // namespace

extern "C" uint64_t btl_rdma_sim_count(const char* name, const char* where) {
    const std::optional<uint64_t> count = look_up(name, where);
    if (!count) die("there is no count %s for %s", name, where ? where : "the host");
    return *count;
}

extern "C" void btl_rdma_sim_settle() {
    if (options().connectx) settle();
}

}  // namespace btl_rdma::sim
