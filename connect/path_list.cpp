#include "connect/path_list.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

// On iWARP, a listener that fails to accept sounds the same as none.
constexpr unsigned kIwarpRefusalsOfTheDead = 8;

const char* advice_for_silence(ConnectorKind connector, PortKind port) {
    if (connector == ConnectorKind::kOob) {
        return "the TCP side channel is blocked or leads elsewhere, or the subnet has no path. Check the "
               "firewall, "
               "or choose an interface with btl_rdma_oob_if_include";
    }
    if (port == PortKind::kInfiniBand) {
        return "a link or the subnet manager is down, or the ports share no partition. Check both with "
               "ibstat, "
               "or choose others with btl_rdma_if_include and btl_rdma_pkey";
    }
    return "a link is down, or the network drops this traffic. Check it with ping and rping between these "
           "addresses, or choose other ports with btl_rdma_if_include";
}

const char* advice(Setback setback, ConnectorKind connector, PortKind port) {
    switch (setback) {
        case Setback::kLocalFault:
            return "the local port is down, or out of queue pairs, descriptors or locked memory. Check "
                   "ibv_devinfo and ulimit, or lower btl_rdma_max_connections";
        case Setback::kNobodyListens:
            return "the peer has ended. Look for its own error, or for a firewall that rejects the port";
        case Setback::kHungUp:
            return "the peer is ending or overloaded. Look for its own error";
        case Setback::kRefused:
            return "another program or another release listens there. Check that the peer is alive and that "
                   "no "
                   "two hosts share the address";
        case Setback::kPeerBusy:
            return "the peer is out of queue pairs or locked memory. Check ulimit -l there, or lower "
                   "btl_rdma_max_connections";
        case Setback::kPeerSilent:
            return "the peer is stopped, or a firewall drops its port. Continue it, or open "
                   "btl_rdma_port_range";
        default:
            return advice_for_silence(connector, port);
    }
}

}  // namespace

Setback setback_of(Ending ending) {
    switch (ending) {
        case Ending::kNoAnswer:
            return Setback::kNoAnswer;
        case Ending::kNobodyListens:
            return Setback::kNobodyListens;
        case Ending::kHungUp:
            return Setback::kHungUp;
        default:
            return Setback::kLocalFault;
    }
}

PathList::PathList(const Fabric& fabric, std::shared_ptr<const ModexEntry> modex,
                   const std::vector<Path>& ways)
    : fabric_(fabric), modex_(std::move(modex)) {
    for (const Path& way : ways) stops_.emplace_back().way = way;
}

void PathList::note(Setback setback, const std::string& text) {
    Stop& stop = stops_[current_];
    stop.repeats = stop.setback == setback ? stop.repeats + 1 : 1;
    stop.setback = setback;
    stop.text = text;
}

bool PathList::advance() {
    current_ = (current_ + 1) % stops_.size();
    if (current_ == 0) ++rounds_;
    return current_ == 0;
}

bool PathList::return_to_answering_way() {
    const auto found = std::ranges::find(stops_, Setback::kPeerSilent, &Stop::setback);
    if (found != stops_.end()) current_ = found - stops_.begin();
    return found != stops_.end();
}

std::optional<ConnectFailure::Cause> PathList::verdict() const {
    const auto shows_life = [](const Stop& stop) {
        return stop.setback == Setback::kPeerBusy || stop.setback == Setback::kPeerSilent;
    };
    if (std::ranges::any_of(stops_, shows_life)) return std::nullopt;
    // One refusal may be a full backlog, and that of a guess may come from a stranger.
    const bool all_guesses = std::ranges::all_of(stops_, [](const Stop& stop) { return stop.way.is_guess; });
    for (const Stop& stop : stops_) {
        if (stop.repeats < 2 || (stop.way.is_guess && !all_guesses)) continue;
        const bool is_iwarp = fabric_.ports[stop.way.route.local_port].kind == PortKind::kIwarp;
        if (stop.setback == Setback::kNobodyListens && (!is_iwarp || stop.repeats >= kIwarpRefusalsOfTheDead))
            return ConnectFailure::Cause::kPeerGone;
        if (stop.setback == Setback::kRefused) return ConnectFailure::Cause::kRefused;
    }
    return std::nullopt;
}

std::string PathList::describe(const Path& way) const {
    return fabric_.ports[way.route.local_port].name() + " to " + modex_->ports[way.route.remote_port].name() +
           " on " + modex_->host + " (connector " + to_string(way.connector->kind()) + ", " +
           way.connector->describe(way, *modex_) + ")";
}

std::string PathList::details() const {
    std::string text;
    std::string last_advice;
    for (const Stop& stop : stops_) {
        if (stop.setback == Setback::kNone && &stop != &stops_[current_]) continue;
        if (!text.empty()) text += '\n';
        text += describe(stop.way) + ": " + (stop.text.empty() ? "no answer" : stop.text) + ".";
        const std::string next_advice =
            advice(stop.setback, stop.way.connector->kind(), fabric_.ports[stop.way.route.local_port].kind);
        if (next_advice != last_advice) text += " Likely cause: " + next_advice + ".";
        last_advice = next_advice;
    }
    return text;
}

}  // namespace btl_rdma::cpc
