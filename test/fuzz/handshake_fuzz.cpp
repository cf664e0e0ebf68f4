// The handshake, alone and inside the side channel's frame. What parses must encode to the same bytes.
// sources: connect/handshake.cpp connect/oob/frame.cpp
#include <algorithm>
#include <cstdlib>

#include "connect/oob/frame.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma;
    const std::span bytes(data, size);
    const auto handshake = cpc::parse_handshake(bytes);
    if (handshake && handshake->version == kWireVersion) {
        if (!std::ranges::equal(encode(*handshake), bytes.first(cpc::kHandshakeBytes))) std::abort();
        if (handshake->port >= kMaxPorts || handshake->device >= kMaxDevices) std::abort();
    }
    const auto frame = cpc::parse_frame(bytes);
    if (frame && frame->handshake.version == kWireVersion && !std::ranges::equal(encode(*frame), bytes))
        std::abort();
    return 0;
}
