#include "btl_rdma/fabric/port_filter.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "btl_rdma/fabric/name_list.hpp"

namespace btl_rdma {
namespace {

template <class Range, class Predicate>
bool any(const Range& range, Predicate predicate) {
    return std::any_of(range.begin(), range.end(), predicate);
}

bool is_name(const std::string& text) {
    const bool is_broken_address = text.find_first_not_of("0123456789.") == std::string::npos;
    return !is_broken_address &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.-+@*") == std::string::npos;
}

std::string describe_choices(std::span<const PortFacts> ports, std::span<const NetworkInterface> interfaces) {
    std::vector<std::string> choices;
    for (const PortFacts& port : ports) {
        std::vector<std::string> aliases;
        for (const NetworkInterface* interface : interfaces_of(port, interfaces)) {
            aliases.push_back(interface->name);
            for (const IpAddress& address : interface->addresses) {
                if (!address.is_link_local()) aliases.push_back(address.to_string());
            }
        }
        choices.push_back(port.name() + (aliases.empty() ? "" : " (" + join_names(aliases) + ")"));
    }
    return "a device, port, interface or subnet of " + join_names(choices);
}

}  // namespace

bool PortFilter::Item::has_name(const std::string& candidate) const {
    return !subnet && fnmatch(name.c_str(), lower_case(candidate).c_str(), 0) == 0;
}

bool PortFilter::Item::matches(const PortFacts& candidate) const {
    return has_name(candidate.device_name) && (port == 0 || port == candidate.number);
}

bool PortFilter::Item::matches(const NetworkInterface& candidate) const {
    if (!subnet) return port == 0 && has_name(candidate.name);
    return any(candidate.addresses,
               [&](const IpAddress& address) { return subnet->subnet_contains(address); });
}

bool PortFilter::Item::matches(const PortAddress& candidate) const {
    return subnet ? subnet->subnet_contains(candidate.address) : matches(*candidate.interface);
}

template <class Candidate>
bool PortFilter::lists(const Candidate& candidate) const {
    return any(items_, [&](const Item& item) { return item.matches(candidate); });
}

PortFilter::PortFilter(const std::string& include, const std::string& exclude)
    : includes_(!split_names(include).empty()), value_(includes_ ? include : exclude) {
    if (includes_ && !split_names(exclude).empty()) {
        throw ParameterError(
            "if_exclude", exclude,
            "nothing while btl_rdma_if_include is set (it is \"" + include + "\"); give only one of the two");
    }
    for (const std::string& text : split_names(value_)) items_.push_back(parse(text));
}

PortFilter::Item PortFilter::parse(const std::string& text) const {
    const std::size_t colon = text.find(':');
    Item item{text, text.substr(0, colon), 0, IpAddress::parse(text)};
    if (item.subnet) return item;
    bool valid = is_name(item.name);
    if (colon != std::string::npos) {
        const char* end = text.data() + text.size();
        valid &= std::from_chars(text.data() + colon + 1, end, item.port).ptr == end && item.port >= 1 &&
                 item.port <= UINT8_MAX;
    }
    if (valid) return item;
    throw ParameterError(
        parameter(), value_,
        "a comma-separated list of devices (mlx5_0), ports from 1 (mlx5_0:1), interfaces (eth2) "
        "and subnets (10.1.0.0/16); \"" +
            text + "\" is none of these");
}

bool PortFilter::rules_out(const std::string& device, std::span<const std::string> devices) const {
    if (!includes_)
        return any(items_, [&](const Item& item) { return item.port == 0 && item.has_name(device); });
    // An item that names no device may be an interface or a subnet of this one, and a pattern may be both.
    return std::ranges::all_of(items_, [&](const Item& item) {
        return !item.has_name(device) && item.port == 0 && item.name.find('*') == std::string::npos &&
               any(devices, [&](const std::string& each) { return item.has_name(each); });
    });
}

bool PortFilter::asks_for(const NetworkInterface& interface) const { return includes_ && lists(interface); }

bool PortFilter::admit(const PortFacts& port, std::span<const NetworkInterface> interfaces,
                       std::vector<PortAddress>& addresses) const {
    if (lists(port)) return includes_;
    const bool has_listed_interface =
        any(interfaces_of(port, interfaces),
            [&](const NetworkInterface* interface) { return lists(*interface); });
    if (includes_) {
        std::erase_if(addresses, [&](const PortAddress& address) { return !lists(address); });
        return has_listed_interface;
    }
    // An excluded subnet takes its whole interface along, or traffic would go on by another address.
    std::erase_if(addresses, [&](const PortAddress& address) { return lists(*address.interface); });
    return !has_listed_interface || !addresses.empty();
}

std::optional<std::string> PortFilter::check_names(std::span<const PortFacts> ports,
                                                   std::span<const std::string> closed_devices,
                                                   std::span<const NetworkInterface> interfaces) const {
    if (ports.empty()) return std::nullopt;
    bool selects_something = false;
    std::vector<std::string> unknown;
    for (const Item& item : items_) {
        const auto selects = [&](const PortFacts& port) {
            // A port that is down has no GIDs to tie it to its interface.
            if (port.gids.empty() &&
                any(interfaces, [&](const NetworkInterface& each) { return item.matches(each); }))
                return true;
            return item.matches(port) ||
                   any(interfaces_of(port, interfaces),
                       [&](const NetworkInterface* each) { return item.matches(*each); });
        };
        if (any(ports, selects) ||
            any(closed_devices, [&](const std::string& name) { return item.has_name(name); })) {
            selects_something = true;
        } else if (!item.subnet && item.name.find('*') == std::string::npos &&
                   !any(interfaces, [&](const NetworkInterface& each) { return item.matches(each); })) {
            unknown.push_back(item.text);
        }
    }
    const bool is_fatal = includes_ && !selects_something;
    if (!is_fatal && unknown.empty()) return std::nullopt;
    const std::string choices = describe_choices(ports, interfaces);
    if (is_fatal) throw ParameterError(parameter(), value_, choices);
    return std::string(ParameterError(parameter(), value_, choices).what()) + ". Ignoring " +
           join_names(unknown) + "; write " + unknown.front().substr(0, unknown.front().find(':')) +
           "* for a name that only some hosts have";
}

}  // namespace btl_rdma
