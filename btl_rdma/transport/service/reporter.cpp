#include "btl_rdma/transport/service/reporter.hpp"

#include <algorithm>
#include <ctime>

namespace btl_rdma {
namespace {

std::string time_of_day() {
    const std::time_t now = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %T", localtime_r(&now, &parts))};
}

std::string describe(PeerName name) { return "rank " + std::to_string(name.rank & ~PeerName::kLoopbackBit); }

std::string describe(const PortDescription& port) {
    return port.name() + " (" +
           (port.addresses.empty() ? "LID " + std::to_string(port.lid) : port.addresses.front().to_string()) +
           ")";
}

std::string describe_other_end(const Port& port, const PeerRoutes& routes) {
    const auto route = std::ranges::find(routes.routes, port.index, &Route::local_port);
    return route == routes.routes.end() ? "" : " to " + describe(routes.modex->ports.at(route->remote_port));
}

}  // namespace

std::string describe(const Endpoint& endpoint) {
    const std::string rank = describe(endpoint.peer().name);
    return endpoint.routes() != nullptr ? rank + " on host " + endpoint.routes()->modex->host : rank;
}

std::string describe_break(const FaultHistory& faults, const PeerRoutes* routes) {
    return "the connection from " + describe(*faults.port) +
           (routes != nullptr ? describe_other_end(*faults.port, *routes) : "") + " broke (" +
           faults.fault.describe() + "; likely cause: " + faults.fault.likely_cause() + ")";
}

void Reporter::trace(const ServiceGuard& /*proof*/, std::string line) {
    loop_.post([this, text = std::move(line)] { runtime_.trace(text); });
}

void Reporter::warn(const ServiceGuard& /*proof*/, std::string line) {
    loop_.post([this, text = std::move(line)] { runtime_.warn(text); });
}

void Reporter::on_started(const ServiceGuard& proof, const RcConnection& connection) {
    trace(proof, "connected to " + describe(connection.key().peer) + " over " + connection.port().name() +
                     " by " + connection.ends().connector);
    if (std::exchange(is_reported_lost_.at(connection.port().index), false))
        warn(proof, time_of_day() + ": rail " + describe(connection.port()) + " is back");
}

void Reporter::on_link_lost(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                            const Fault& fault) {
    if (is_finishing_ || std::exchange(is_reported_lost_.at(port.index), true)) return;
    warn(proof, time_of_day() + ": rail " + describe(port) + " to " + describe(endpoint) + " was lost (" +
                    fault.describe() + "); recovering");
}

void Reporter::report_failure(const OnServiceThread& /*proof*/, const std::string& message) {
    if (is_finishing_ || std::exchange(has_reported_failure_, true)) return runtime_.trace(message);
    runtime_.report_failure(message, statistics_.snapshot());
}

}  // namespace btl_rdma
