#include "connect/path_list.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

// So many refusals in a row show that an iWARP peer has ended. It takes more than elsewhere, because on iWARP
// a listener that fails to accept causes the same error as no listener.
constexpr unsigned kIwarpRefusalsUntilGone = 8;

const char* advice_for_silence(PortKind port) {
    if (port == PortKind::kInfiniBand) {
        return "a link or the subnet manager is down, or the ports share no partition. Check both with "
               "ibstat, "
               "or choose others with btl_rdma_if_include and btl_rdma_pkey";
    }
    return "a link is down, or the network drops this traffic. Check it with ping and rping between these "
           "addresses, or choose other ports with btl_rdma_if_include";
}

const char* advice(AttemptError cause, PortKind port) {
    switch (cause) {
        case AttemptError::kLocalPortDown:
            return "the link is down, or the adapter has failed. Check the cable, the switch port and the "
                   "kernel log";
        case AttemptError::kSideChannelSilent:
            return "the TCP side channel is blocked or leads elsewhere. Check the firewall, or choose an "
                   "interface with btl_rdma_oob_if_include";
        case AttemptError::kNotForwarded:
            return "the peer is in a network namespace, where the kernel gives ibcm no requests, or it is "
                   "ending. "
                   "Allow oob or rdmacm";
        case AttemptError::kLocalFault:
            return "the local port is out of queue pairs, descriptors or locked memory. Check "
                   "ibv_devinfo and ulimit, or lower btl_rdma_max_connections";
        case AttemptError::kNobodyListens:
            return "the peer has ended. Look for its own error, or for a firewall that rejects the port";
        case AttemptError::kDisconnected:
            return "the peer is ending or overloaded. Look for its own error";
        case AttemptError::kRefused:
            return "another program or another release listens there. Check that the peer is alive and that "
                   "no "
                   "two hosts share the address";
        case AttemptError::kPeerBusy:
            return "the peer is out of queue pairs or locked memory. Check ulimit -l there, or lower "
                   "btl_rdma_max_connections";
        case AttemptError::kPeerSilent:
            return "the peer is stopped, or a firewall drops its port. Continue it, or open "
                   "btl_rdma_port_range";
        default:
            return advice_for_silence(port);
    }
}

bool is_same_route(const Path& one, const Path& other) {
    return one.route.joins(other.route.local_port, other.route.remote_port) &&
           one.route.local_address == other.route.local_address;
}

}  // namespace

PathList::PathList(const Fabric& fabric, std::shared_ptr<const ModexEntry> modex,
                   const std::vector<Path>& paths)
    : fabric_(fabric), modex_(std::move(modex)) {
    for (const Path& path : paths) {
        entries_.emplace_back().path = path;
        turns_ = std::max<unsigned>(turns_, path.turn);
    }
}

void PathList::note(AttemptError cause, const std::string& text) {
    Entry& entry = entries_[current_];
    entry.repeats = entry.cause == cause ? entry.repeats + 1 : 1;
    entry.cause = cause;
    entry.text = text;
}

bool PathList::advance() {
    if (blames_route(entries_[current_].cause)) {
        const auto rest = entries_.begin() + static_cast<std::ptrdiff_t>(current_) + 1;
        std::stable_partition(rest, entries_.end(),
                              [&](const Entry& entry) { return !is_same_route(entry.path, path()); });
    }
    const unsigned before = rounds_;
    do {
        current_ = (current_ + 1) % entries_.size();
        if (current_ == 0) ++rounds_;
    } while (path().turn != 0 && path().turn != 1 + rounds_ % turns_);
    return rounds_ != before;
}

bool PathList::return_to_answering_path() {
    const auto found = std::ranges::find(entries_, AttemptError::kPeerSilent, &Entry::cause);
    if (found != entries_.end()) current_ = found - entries_.begin();
    return found != entries_.end();
}

std::vector<Path> PathList::silent_alternatives() const {
    using enum AttemptError;
    std::vector<Path> found;
    for (const Entry& entry : entries_) {
        const bool was_silent = entry.cause == kNoAnswer || entry.cause == kSideChannelSilent ||
                                entry.cause == kPeerSilent || entry.cause == kNotForwarded;
        if (was_silent && &entry.path != &path() && is_same_route(entry.path, path()))
            found.push_back(entry.path);
    }
    return found;
}

bool PathList::has_failed_route() const { return std::ranges::any_of(entries_, blames_route, &Entry::cause); }

std::optional<ConnectFailure::Cause> PathList::verdict() const {
    const auto shows_life = [](const Entry& entry) {
        return entry.cause == AttemptError::kPeerBusy || entry.cause == AttemptError::kPeerSilent;
    };
    if (std::ranges::any_of(entries_, shows_life)) return std::nullopt;
    // A single refusal proves nothing, since the listener's backlog may be full. Nor do refusals on a guessed
    // path, which may lead to another host.
    const bool all_guesses =
        std::ranges::all_of(entries_, [](const Entry& entry) { return entry.path.is_guess; });
    for (const Entry& entry : entries_) {
        if (entry.repeats < 2 || (entry.path.is_guess && !all_guesses)) continue;
        const bool is_iwarp = fabric_.ports[entry.path.route.local_port].kind == PortKind::kIwarp;
        if (entry.cause == AttemptError::kNobodyListens &&
            (!is_iwarp || entry.repeats >= kIwarpRefusalsUntilGone))
            return ConnectFailure::Cause::kPeerGone;
        if (entry.cause == AttemptError::kRefused) return ConnectFailure::Cause::kRefused;
    }
    return std::nullopt;
}

std::string PathList::describe(const Path& path) const {
    return fabric_.ports[path.route.local_port].name() + " to " +
           modex_->ports[path.route.remote_port].name() + " on " + modex_->host + " (connector " +
           to_string(path.connector->kind()) + ", " + path.connector->describe(path, *modex_) + ")";
}

std::string PathList::details() const {
    std::string text;
    std::string last_advice;
    for (const Entry& entry : entries_) {
        if (entry.cause == AttemptError::kNone && &entry != &entries_[current_]) continue;
        if (!text.empty()) text += '\n';
        text += describe(entry.path) + ": " + (entry.text.empty() ? "no answer" : entry.text) + ".";
        const std::string next_advice = advice(entry.cause, fabric_.ports[entry.path.route.local_port].kind);
        if (next_advice != last_advice) text += " Likely cause: " + next_advice + ".";
        last_advice = next_advice;
    }
    return text;
}

}  // namespace btl_rdma::cpc
