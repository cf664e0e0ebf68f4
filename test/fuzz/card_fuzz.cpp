// A card either is refused with an Error, or stays the same through encoding.
// sources: connect/card.cpp btl_rdma/fabric/ip_address.cpp btl_rdma/fabric/name_list.cpp
#include <cstdlib>

#include "connect/card.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma;
    Card card;
    try {
        card = decode_card({data, size}, "here");
    } catch (const Error&) {
        return 0;
    }
    const std::vector<std::uint8_t> bytes = encode(card);
    if (bytes.size() > size || encode(decode_card(bytes, "here")) != bytes) std::abort();
    return 0;
}
