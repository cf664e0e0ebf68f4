#include "btl_rdma/transport/service/fault_tracker.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;
using report::Cause;
using report::wall_time;

// The host of a dead peer has refused a new connection by then, also on iWARP, where that takes eight calls.
constexpr Clock::duration kPatience = 5s;
constexpr Clock::duration kReviewInterval = 1s;

Cause cause_of(const Fault& fault) {
    if (fault.blames_memory()) return Cause::kAccessError;
    if (fault.blames_link()) return Cause::kNoAnswer;
    return fault.is_vague() ? Cause::kDisconnected : Cause::kOther;
}

// The far end has no name until the peer's modex entry has been fetched.
std::optional<report::Link> link_to(const Endpoint& endpoint, const Port& port, std::uint8_t remote_port) {
    const PortDescription* remote = find_port(endpoint.routes(), remote_port);
    if (remote == nullptr) return std::nullopt;
    return report::Link{port.name(), endpoint.routes()->modex->host, remote->name()};
}

}  // namespace

FaultTracker::Suspects::iterator FaultTracker::suspect(const Endpoint& endpoint, const Port& port,
                                                       std::uint8_t remote_port, const Fault& fault,
                                                       Clock::time_point opened) {
    if (suspects_.empty()) timer_.set(kReviewInterval, [this] { review_overdue(); });
    const Suspect fresh{&port, fault, wall_time(), Clock::now() + kPatience};
    const auto found = suspects_.try_emplace({&endpoint, port.index, remote_port}, fresh).first;
    if (found->second.fault.is_vague()) found->second.fault = fault;
    found->second.opened = opened;
    found->second.failed = Clock::now();
    found->second.ended.reset();
    return found;
}

template <class Settle>
void FaultTracker::review(const Endpoint& endpoint, const Settle& settle) {
    auto each = suspects_.lower_bound({&endpoint, 0, 0});
    while (each != suspects_.end() && std::get<0>(each->first) == &endpoint)
        each = settle(each->first, each->second) ? suspects_.erase(each) : std::next(each);
}

void FaultTracker::review_overdue() {
    const ServiceGuard guard(lock_);
    for (auto entry = suspects_.begin(); entry != suspects_.end();) {
        auto& [key, each] = *entry;
        const Endpoint& endpoint = *std::get<0>(key);
        // The time runs only while the peer is being called. That takes its modex entry, which only the
        // program's thread fetches, and an endpoint that has not failed.
        if (endpoint.routes() == nullptr || endpoint.state().is(EndpointState::State::kFailing))
            each.due = Clock::now() + kPatience;
        if (Clock::now() < each.due) {
            ++entry;
            continue;
        }
        if (!each.fault.is_vague() || endpoint.state().is(EndpointState::State::kRecovering))
            confirm(guard, key, each);
        entry = suspects_.erase(entry);
    }
    if (!suspects_.empty()) timer_.set(kReviewInterval, [this] { review_overdue(); });
}

void FaultTracker::on_loss(const ServiceGuard& proof, const RcConnection& connection) {
    const Endpoint& endpoint = Endpoint::of(connection.endpoint());
    const Fault& fault = connection.fault();
    const std::uint8_t remote_port = connection.ends().remote_port;
    if (reporter_.is_finishing() || fault.kind == Fault::Kind::kOtherRail) return;
    if (fault.blames_local_port())
        return reporter_.on_link_lost(proof, endpoint, connection.port(), remote_port, fault, wall_time());
    suspect(endpoint, connection.port(), remote_port, fault, connection.started_at());
}

void FaultTracker::on_route_dead(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                                 std::uint8_t remote_port, Clock::time_point probed) {
    const auto found = suspect(endpoint, port, remote_port, {Fault::Kind::kSilence}, probed);
    confirm(proof, found->first, found->second);
    suspects_.erase(found);
}

void FaultTracker::on_started(const ServiceGuard& proof, const RcConnection& connection) {
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    const Port& port = connection.port();
    const std::uint8_t remote_port = connection.ends().remote_port;
    const report::Time now = wall_time();
    review(endpoint, [&](const Key& key, Suspect& each) {
        if (each.fault.is_vague()) return true;
        if (key == Key{&endpoint, port.index, remote_port}) each.ended = now;
        endpoint.routes() != nullptr ? confirm(proof, key, each) : endpoint.ask_for_routes();
        return endpoint.routes() != nullptr;
    });
    reporter_.on_link_back(proof, endpoint, port, remote_port, now);
    if (const std::optional<report::Link> link = link_to(endpoint, port, remote_port)) end(proof, *link, now);
}

void FaultTracker::on_peer_gone(const ServiceGuard& /*proof*/, const Endpoint& endpoint) {
    review(endpoint, [](const Key& /*key*/, const Suspect& /*each*/) { return true; });
}

void FaultTracker::on_given_up(const ServiceGuard& proof, const Endpoint& endpoint) {
    review(endpoint, [&](const Key& key, const Suspect& each) {
        if (!each.fault.is_vague()) record(proof, key, each);
        return true;
    });
}

void FaultTracker::on_port_down(const ServiceGuard& proof, const Port& port, Cause cause) {
    down_ports_.set(port.index);
    // A driver may break its queue pairs before it says why.
    std::erase_if(suspects_, [&](const auto& entry) {
        if (entry.second.port != &port) return false;
        confirm(proof, entry.first, entry.second);
        return true;
    });
    const char* detail = cause == Cause::kPortDown ? "the adapter reported that the link went down"
                                                   : "the device failed, was reset or was removed";
    begin(proof, {wall_time(), {}, port.name(), {}, {}, {}, cause, detail});
}

void FaultTracker::on_port_up(const ServiceGuard& proof, const Port& port) {
    down_ports_.reset(port.index);
    end(proof, {port.name()}, wall_time());
}

void FaultTracker::confirm(const ServiceGuard& proof, const Key& key, const Suspect& suspect) {
    const auto& [endpoint, port_index, remote_port] = key;
    const report::Link link =
        link_to(*endpoint, *suspect.port, remote_port).value_or(report::Link{suspect.port->name()});
    if (recoveries_.is_echo(link, suspect.opened, suspect.failed)) return;
    record(proof, key, suspect);
    if (!suspect.fault.blames_link()) return;
    const Fault cause =
        down_ports_.test(port_index) ? Fault{Fault::Kind::kDeviceEvent, IBV_EVENT_PORT_ERR} : suspect.fault;
    reporter_.on_link_lost(proof, *endpoint, *suspect.port, remote_port, cause, suspect.began);
    if (suspect.ended) reporter_.on_link_back(proof, *endpoint, *suspect.port, remote_port, *suspect.ended);
}

// While a port is down, that one fault stands for all its connections.
void FaultTracker::record(const ServiceGuard& proof, const Key& key, const Suspect& suspect) {
    const auto& [endpoint, port_index, remote_port] = key;
    const std::optional<report::Link> link = link_to(*endpoint, *suspect.port, remote_port);
    if (down_ports_.test(port_index) || !link) return;
    begin(proof, {suspect.began,
                  {},
                  link->port,
                  endpoint->peer().name.rank & ~PeerName::kLoopbackBit,
                  link->peer_host,
                  link->peer_port,
                  cause_of(suspect.fault),
                  suspect.fault.describe()});
    if (suspect.ended) end(proof, *link, *suspect.ended);
}

void FaultTracker::begin(const ServiceGuard& proof, const report::Fault& fault) {
    if (!reporter_.is_finishing() && journal_.begin(fault)) reporter_.on_fault(proof, fault);
}

void FaultTracker::end(const ServiceGuard& proof, const report::Link& link, report::Time time) {
    const std::optional<report::Fault> ended = journal_.end(link, time);
    if (!ended) return;
    recoveries_.note(link, Clock::now());
    reporter_.on_fault(proof, *ended);
}

}  // namespace btl_rdma
