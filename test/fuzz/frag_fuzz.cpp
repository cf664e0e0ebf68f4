// The input is a run of frags from one sender. No byte outside them is read, and none is delivered twice.
#include <algorithm>
#include <cstdlib>

#include "btl_rdma/transport/rma/window_request.hpp"
#include "btl_rdma/transport/wire/frag_parser.hpp"
#include "btl_rdma/transport/wire/seal.hpp"

namespace {

using namespace btl_rdma;

void look_in_ring(Bytes frag) {
    alignas(kLineBytes) static std::array<std::byte, kFragBytes> slot;
    slot.fill({});
    std::copy_n(frag.begin(), std::min(frag.size(), slot.size()), slot.begin());
    const std::size_t length = landed_length(slot.data());
    if (length != 0 && (length < kHeaderBytes || length > kFragBytes)) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static AssemblyBuffers buffers;
    FragParser parser;
    std::vector<std::byte> delivered;
    std::vector<std::vector<std::byte>> kept;
    for (Bytes rest = std::as_bytes(std::span(data, size)); !rest.empty();) {
        const std::size_t claimed = rest.size() < kHeaderBytes ? 0 : +read_as<FragHeader>(rest.data()).length;
        // A copy, so that the sanitizer knows where the frag ends.
        std::vector frag(rest.begin(), rest.begin() + std::min(rest.size(), claimed | (claimed == 0)));
        rest = rest.subspan(frag.size());
        look_in_ring(frag);
        const auto on_message = [&](std::uint8_t /*tag*/, Pieces pieces) {
            if (pieces.size() > kMostPieces) std::abort();
            for (const Bytes piece : pieces) delivered.insert(delivered.end(), piece.begin(), piece.end());
        };
        const auto on_control = [&](FragKind kind, std::uint8_t tag, Bytes body) {
            on_message(tag, {&body, 1});
            if (kind == FragKind::kGrant) static_cast<void>(read_as<Grant>(body.data()));
            if (kind == FragKind::kWindowRequest) {
                return is_well_formed(static_cast<WindowOperation>(tag), read_as<WindowRequest>(body.data()),
                                      body.size() - sizeof(WindowRequest), kServedChunkBytes);
            }
            return true;
        };
        const auto keep = [&] {
            if (frag.front() == std::byte{}) return false;
            kept.push_back(std::move(frag));
            return true;
        };
        if (!parser.parse(frag, buffers, on_message, on_control, keep)) break;
    }
    if (delivered.size() > size) std::abort();
    return 0;
}
