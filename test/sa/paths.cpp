// paths [DEVICE PORT GID SM_LID [DESTINATION_GID]]
// Prints the subnet administrator's paths from the first InfiniBand port. The arguments stand in for verbs,
// which ibsim does not have.
#include <arpa/inet.h>

#include <iostream>

#include "btl_rdma/fabric/discovery.hpp"
#include "connect/sa/sa_client.hpp"

namespace {

using namespace btl_rdma;

Gid parse_gid(const std::string& text) {
    Gid gid{};
    if (inet_pton(AF_INET6, text.c_str(), gid.data()) != 1) throw Error(text + " is not a GID");
    return gid;
}

sa::QuerySource choose_source(const std::vector<std::string>& arguments) {
    if (!arguments.empty()) {
        return {arguments.at(0), static_cast<std::uint8_t>(std::stoi(arguments.at(1))),
                parse_gid(arguments.at(2)), 0xffff, static_cast<std::uint16_t>(std::stoi(arguments.at(3)))};
    }
    const Fabric fabric = discover({});
    for (const Port& port : fabric.ports) {
        if (port.kind == PortKind::kInfiniBand) return sa::query_source_for(port);
    }
    throw Error("there is no InfiniBand port");
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const auto destination = arguments.size() > 4 ? std::optional(parse_gid(arguments[4])) : std::nullopt;
    for (const sa::PathRecord& path : sa::query_paths(choose_source(arguments), destination))
        std::cout << to_string(path) << '\n';
    return 0;
} catch (const std::exception& error) {
    std::cerr << "paths: " << error.what() << '\n';
    return 1;
}
