#include "btl_rdma/transport/service/reporter.hpp"

#include <algorithm>
#include <ctime>

namespace btl_rdma {
namespace {

std::string time_of_day(report::Time time) {
    const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %T", localtime_r(&seconds, &parts))};
}

std::string describe(PeerName name) { return "rank " + std::to_string(name.rank & ~PeerName::kLoopbackBit); }

std::string describe(const PortDescription& port) {
    return port.name() + " (" +
           (port.addresses.empty() ? "LID " + std::to_string(port.lid) : port.addresses.front().to_string()) +
           ")";
}

// Empty if it is not known.
std::string name_of_end(const Endpoint& endpoint, std::uint8_t remote_port) {
    const PortDescription* port = find_port(endpoint.routes(), remote_port);
    return port != nullptr ? endpoint.routes()->modex->host + " " + port->name() : "";
}

}  // namespace

const PortDescription* find_port(const PeerRoutes* routes, std::uint8_t index) {
    return routes != nullptr && index < routes->modex->ports.size() ? &routes->modex->ports[index] : nullptr;
}

std::string describe(const Endpoint& endpoint) {
    const std::string rank = describe(endpoint.peer().name);
    return endpoint.routes() != nullptr ? rank + " on host " + endpoint.routes()->modex->host : rank;
}

std::string describe_break(const FaultHistory& faults, const PeerRoutes* routes) {
    const PortDescription* remote = find_port(routes, faults.remote_port);
    return "the connection from " + describe(*faults.port) +
           (remote != nullptr ? " to " + describe(*remote) : "") + " broke (" + faults.fault.describe() +
           "; likely cause: " + faults.fault.likely_cause() + ")";
}

void Reporter::trace(const ServiceGuard& /*proof*/, std::string line) {
    loop_.post([this, text = std::move(line)] { runtime_.trace(text); });
}

void Reporter::warn(const ServiceGuard& /*proof*/, std::string line) {
    loop_.post([this, text = std::move(line)] { runtime_.warn(text); });
}

void Reporter::on_device_used(const ServiceGuard& /*proof*/, const DeviceQueues& queues) {
    const DeviceSet before = std::exchange(used_devices_, used_devices_ | only_device(queues.device().index));
    if (before == used_devices_) return;
    loop_.post([this, text = "data path of " + queues.device().name + ": " + queues.data_path().describe()] {
        runtime_.explain(text);
    });
}

void Reporter::on_started(const ServiceGuard& proof, const RcConnection& connection) {
    trace(proof, "connected to " + describe(connection.key().peer) + " over " + connection.port().name() +
                     " by " + connection.ends().connector);
}

void Reporter::on_link_lost(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                            std::uint8_t remote_port, const Fault& fault, report::Time time) {
    if (is_finishing_ || lost_end_.at(port.index)) return;
    const std::string far_end = fault.blames_local_port() ? "" : name_of_end(endpoint, remote_port);
    lost_end_.at(port.index) = far_end;
    const std::string advice = far_end.empty() ? ""
                                               : ". This host's port is up, so first check " + far_end +
                                                     " and the switches on the way";
    warn_of_rail(proof, port, far_end, time_of_day(time) + ": rail " + describe(port) + " to " + describe(endpoint) + " was lost (" +
                    fault.describe() + "); recovering" + advice);
}

void Reporter::on_link_back(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                            std::uint8_t remote_port, report::Time time) {
    std::optional<std::string>& lost = lost_end_.at(port.index);
    if (!lost || (!lost->empty() && lost != name_of_end(endpoint, remote_port))) return;
    warn_of_rail(proof, port, *lost, time_of_day(time) + ": rail " + describe(port) + " is back");
    lost.reset();
}

void Reporter::warn_of_rail(const ServiceGuard& /*proof*/, const Port& port, const std::string& far_end, std::string line) {
    loop_.post([this, subject = "rail " + port.name() + " " + far_end, text = std::move(line)] {
        runtime_.warn_for_host(subject, text);
    });
}

void Reporter::on_fault(const ServiceGuard& /*proof*/, const report::Fault& fault) {
    loop_.post([this, fault] { runtime_.note_fault(fault); });
}

void Reporter::on_device_retired(const ServiceGuard& proof, const Device& device, const std::string& reason) {
    const DeviceSet before = std::exchange(reported_devices_, reported_devices_ | only_device(device.index));
    if (is_finishing_ || before == reported_devices_) return;
    warn(proof, time_of_day(report::wall_time()) + ": device " + device.name + " is not used any more (" +
                    reason + "); check the kernel log");
}

void Reporter::report_failure(const OnServiceThread& /*proof*/, const std::string& message) {
    if (is_finishing_ || std::exchange(has_reported_failure_, true)) return runtime_.trace(message);
    runtime_.report_failure(message);
}

}  // namespace btl_rdma
