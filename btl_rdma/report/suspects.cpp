#include "btl_rdma/report/suspects.hpp"

#include <algorithm>

#include "btl_rdma/report/hubs.hpp"

namespace btl_rdma::report {
namespace {

using Evidence = Suspect::Evidence;

// Ports on this many hosts that fail alike are taken for one fault, in what they share.
constexpr std::size_t kHostsOfASwitch = 3;
// A link that broke so many times less often than the worst is left for later.
constexpr std::uint64_t kRarity = 10;
// Ports that first went down within this time went down together. It allows for the hosts' clocks.
constexpr std::chrono::seconds kTogether{2};

// The broken connections between two ports, as both ends saw them.
struct Link {
    HostPort one;
    HostPort other;
    FaultSum faults;
    bool is_only_disconnected = true;
};

std::pair<std::string, std::string> hosts_of(const HostPort& one, const HostPort& other) {
    return std::minmax(one.host, other.host);
}

std::vector<Link> links_of(const Picture& picture) {
    std::set<std::pair<std::string, std::string>> with_access_errors;
    for (const auto& [key, sum] : picture.link_faults) {
        const auto& [own, peer, cause] = key;
        if (cause == Cause::kAccessError) with_access_errors.insert(hosts_of(own, peer));
    }
    std::map<std::pair<HostPort, HostPort>, std::pair<Link, FaultSum>> by_ends;
    for (const auto& [key, sum] : picture.link_faults) {
        const auto& [own, peer, cause] = key;
        if (cause == Cause::kAccessError) continue;
        // The other end of an access error only sees the connection go.
        if (cause == Cause::kDisconnected && with_access_errors.contains(hosts_of(own, peer))) continue;
        auto& [link, from_other] = by_ends[std::minmax(own, peer)];
        std::tie(link.one, link.other) = std::minmax(own, peer);
        (own == link.one ? link.faults : from_other).add(sum);
        link.is_only_disconnected &= cause == Cause::kDisconnected;
    }
    std::vector<Link> links;
    for (auto& [ends, views] : by_ends) {
        views.first.faults.merge(views.second);
        links.push_back(std::move(views.first));
    }
    return links;
}

// Each step names suspects, and takes the links that they explain away from the later steps.
class Inquiry {
  public:
    explicit Inquiry(const Picture& picture)
        : picture_(picture), are_ranks_missing_(!picture.missing_ranks().empty()), links_(links_of(picture)) {
        for (const auto& [key, sum] : picture.link_faults) witnesses_.insert(std::get<0>(key).host);
    }

    std::vector<Suspect> run() {
        blame_own_events();
        explain_links();
        blame_common_ports();
        explain_links();
        blame_common_hosts();
        blame_the_rest();
        std::ranges::stable_sort(suspects_, std::greater(), [](const Suspect& suspect) {
            const bool is_located = suspect.evidence <= Evidence::kSilence;
            return std::tuple(is_located, suspect.broken.count, suspect.downs.count);
        });
        return std::move(suspects_);
    }

  private:
    void blame_own_events();
    void blame_common_ports();
    void blame_common_hosts();
    void blame_the_rest();
    void explain_links();
    void blame(Evidence evidence, const std::set<HostPort>& ports, bool is_one_fault);
    void blame_host(Evidence evidence, const std::string& host, const Link& link);
    [[nodiscard]] bool is_silent(const std::string& host) const;

    const Picture& picture_;
    bool are_ranks_missing_;
    std::set<std::string> witnesses_;  // the hosts that report broken connections
    std::vector<Link> links_;
    std::vector<Suspect> suspects_;
    std::map<HostPort, std::size_t> by_port_;  // indices of suspects
    std::map<std::string, std::size_t> by_host_;
};

// Unless they are one fault, the ports of each host become a suspect of their own.
void Inquiry::blame(Evidence evidence, const std::set<HostPort>& ports, bool is_one_fault) {
    const std::size_t first = suspects_.size();
    for (const HostPort& port : ports) {
        const auto known = by_host_.find(port.host);
        std::size_t index = suspects_.size();
        if (is_one_fault) {
            index = first;
        } else if (known != by_host_.end()) {
            const Suspect& earlier = suspects_[known->second];
            const bool is_one_host = earlier.ports.begin()->host == earlier.ports.rbegin()->host;
            if (earlier.evidence == evidence && is_one_host) index = known->second;
        }
        if (index == suspects_.size()) suspects_.emplace_back().evidence = evidence;
        suspects_[index].ports.insert(port);
        by_port_[port] = by_host_[port.host] = index;
    }
}

void Inquiry::blame_own_events() {
    std::vector<std::pair<Time, HostPort>> events;
    events.reserve(picture_.port_faults.size());
    for (const auto& [key, sum] : picture_.port_faults) events.emplace_back(sum.first, key.first);
    std::ranges::sort(events);
    for (auto first = events.begin(), next = first; first != events.end(); first = next) {
        Suspect together;
        for (; next != events.end() && next->first - first->first <= kTogether; ++next)
            if (!by_port_.contains(next->second)) together.ports.insert(next->second);
        const std::size_t hosts = together.hosts().size();
        const bool is_all = hosts == 2 && picture_.hosts.size() == 2;
        blame(Evidence::kOwnEvent, together.ports, hosts >= kHostsOfASwitch || is_all);
    }
    for (const auto& [key, sum] : picture_.port_faults) {
        Suspect& suspect = suspects_[by_port_.at(key.first)];
        suspect.downs.merge(sum);
        suspect.has_device_failed |= key.second == Cause::kDeviceFailed;
    }
}

void count_in(Suspect& suspect, const Link& link, const HostPort& own) {
    suspect.broken.add(link.faults);
    const std::string& peer = &own == &link.one ? link.other.host : link.one.host;
    if (!peer.empty() && peer != own.host) suspect.peers.insert(peer);
}

// A host that loses one port may give up connections on its others, which is no sign against those.
void Inquiry::explain_links() {
    std::erase_if(links_, [&](const Link& link) {
        std::set<std::size_t> counted;
        for (const HostPort* end : {&link.one, &link.other}) {
            const auto found = by_port_.find(*end);
            if (found != by_port_.end() && counted.insert(found->second).second)
                count_in(suspects_[found->second], link, *end);
        }
        if (!counted.empty()) return true;
        for (const HostPort* end : {&link.one, &link.other}) {
            const auto found = by_host_.find(end->host);
            if (found == by_host_.end() || !(link.is_only_disconnected || end->port.empty())) continue;
            count_in(suspects_[found->second], link, *end);
            return true;
        }
        return false;
    });
}

// The hubs of the graph in which `node_of` gives the node for each end of a link.
template <class NodeOf>
std::vector<std::set<HostPort>> hubs_of(const std::vector<Link>& links, NodeOf node_of) {
    std::map<HostPort, std::size_t> numbers;
    std::vector<HostPort> nodes;
    const auto number_of = [&](const HostPort& end) {
        const auto [entry, is_new] = numbers.emplace(node_of(end), nodes.size());
        if (is_new) nodes.push_back(entry->first);
        return entry->second;
    };
    std::vector<Edge> edges;
    for (const Link& link : links) {
        // A peer that is not known is not the same peer for all.
        if (link.one.host.empty() || link.other.host.empty()) continue;
        const std::size_t one = number_of(link.one);
        edges.emplace_back(one, number_of(link.other));
    }
    std::vector<std::set<HostPort>> groups;
    for (const std::vector<std::size_t>& hubs : find_hubs(nodes.size(), edges)) {
        groups.emplace_back();
        for (const std::size_t hub : hubs) groups.back().insert(nodes[hub]);
    }
    return groups;
}

// In a long job any link may break once, which must not hide a port whose links break all the time.
void Inquiry::blame_common_ports() {
    std::uint64_t most = 0;
    for (const Link& link : links_) most = std::max(most, link.faults.count);
    std::vector<Link> frequent = links_;
    std::erase_if(frequent, [&](const Link& link) { return link.faults.count < most / kRarity; });
    std::vector<std::set<HostPort>> hubs = hubs_of(frequent, std::identity());
    if (hubs.empty() && frequent.size() < links_.size()) hubs = hubs_of(links_, std::identity());
    for (std::set<HostPort>& ports : hubs) {
        Suspect group;
        group.ports = std::move(ports);
        blame(Evidence::kCommonEnd, group.ports, group.hosts().size() >= kHostsOfASwitch);
    }
}

void Inquiry::blame_host(Evidence evidence, const std::string& host, const Link& link) {
    const HostPort& end = link.one.host == host ? link.one : link.other;
    if (!by_port_.contains(end)) blame(evidence, {end}, false);
    count_in(suspects_[by_port_.at(end)], link, end);
}

// A bad link breaks connections at both of its ends. A host that saw nothing, and may have lost ranks, is
// different.
bool Inquiry::is_silent(const std::string& host) const {
    if (host.empty() || witnesses_.contains(host)) return false;
    const auto found = picture_.hosts.find(host);
    return found == picture_.hosts.end() || found->second.cut_short != 0 || are_ranks_missing_;
}

// What is left has no port in common, but it may have a host.
void Inquiry::blame_common_hosts() {
    std::set<std::string> common;
    for (const auto& hubs : hubs_of(links_, [](const HostPort& end) { return HostPort{end.host, ""}; }))
        for (const HostPort& hub : hubs) common.insert(hub.host);
    for (const Suspect& suspect : suspects_) {
        const Names hosts = suspect.hosts();
        if (suspect.evidence == Evidence::kCommonEnd && hosts.size() == 1) common.insert(*hosts.begin());
    }
    std::erase_if(links_, [&](const Link& link) {
        const std::string& one = link.one.host;
        const std::string& other = link.other.host;
        if (common.contains(one) || common.contains(other)) {
            blame_host(Evidence::kCommonEnd, common.contains(one) ? one : other, link);
        } else if (is_silent(one) != is_silent(other)) {
            blame_host(Evidence::kSilence, is_silent(one) ? one : other, link);
        } else {
            return false;
        }
        return true;
    });
    for (Suspect& suspect : suspects_) {
        const Names hosts = suspect.hosts();
        if (suspect.evidence == Evidence::kCommonEnd &&
            std::ranges::all_of(hosts, [&](const std::string& host) { return is_silent(host); }))
            suspect.evidence = Evidence::kSilence;
    }
}

void Inquiry::blame_the_rest() {
    std::map<std::pair<std::string, std::string>, Suspect> pairs;
    Suspect all;
    all.evidence = Evidence::kScattered;
    for (const Link& link : links_) {
        for (Suspect* suspect : {&pairs[hosts_of(link.one, link.other)], &all}) {
            suspect->broken.add(link.faults);
            for (const HostPort& end : {link.one, link.other})
                if (!end.host.empty()) suspect->ports.insert(end);
        }
    }
    if (pairs.size() >= kHostsOfASwitch) {
        suspects_.push_back(std::move(all));
        return;
    }
    for (auto& [hosts, suspect] : pairs) {
        suspect.evidence = Evidence::kEitherEnd;
        suspects_.push_back(std::move(suspect));
    }
}

}  // namespace

Names Suspect::hosts() const {
    Names names;
    for (const HostPort& port : ports) names.insert(port.host);
    return names;
}

std::vector<Suspect> find_suspects(const Picture& picture) { return Inquiry(picture).run(); }

}  // namespace btl_rdma::report
