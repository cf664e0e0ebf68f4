#include "tools/check/parcel.hpp"

#include "tools/check/launch.hpp"

namespace btl_rdma::tools {
namespace {

// Pieces follow each other, each behind its length.
void put(std::string& bytes, const std::string& piece) {
    bytes.append(pack<std::uint32_t>({static_cast<std::uint32_t>(piece.size())})).append(piece);
}

std::string take_bytes(std::string_view& bytes, std::size_t count) {
    if (count > bytes.size()) throw Error("the hosts have different releases of this tool");
    std::string taken(bytes.substr(0, count));
    bytes.remove_prefix(count);
    return taken;
}

std::string take(std::string_view& bytes) {
    return take_bytes(bytes, unpack<std::uint32_t>(take_bytes(bytes, sizeof(std::uint32_t))).front());
}

}  // namespace

std::string Parcel::pack() const {
    std::string bytes;
    put(bytes, tools::pack<PortState>({ports.begin(), ports.end()}));
    for (const PortRecord& port : ports) {
        for (const std::string& piece :
             {port.name, port.reason, tools::pack(port.rises), tools::pack(port.saturated)})
            put(bytes, piece);
    }
    put(bytes, tools::pack<LinkCounts>({links.begin(), links.end()}));
    for (const Link& link : links) put(bytes, link.failure);
    return bytes;
}

Parcel Parcel::unpack(const std::string& bytes) {
    std::string_view rest = bytes;
    Parcel parcel;
    for (const PortState& state : tools::unpack<PortState>(take(rest))) {
        parcel.ports.push_back({state, take(rest), take(rest), tools::unpack<ErrorCounter>(take(rest)),
                                tools::unpack<ErrorCounter>(take(rest))});
    }
    for (const LinkCounts& counts : tools::unpack<LinkCounts>(take(rest)))
        parcel.links.push_back({counts, take(rest)});
    return parcel;
}

}  // namespace btl_rdma::tools
