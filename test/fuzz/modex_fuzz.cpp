// A modex entry either is refused with an Error, or stays the same through encoding.
// sources: connect/modex_entry.cpp btl_rdma/fabric/host/ip_address.cpp btl_rdma/fabric/name_list.cpp
#include <cstdlib>

#include "connect/modex_entry.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma;
    ModexEntry modex;
    try {
        modex = decode_modex({data, size}, "here");
    } catch (const Error&) {
        return 0;
    }
    const std::vector<std::uint8_t> bytes = encode(modex);
    if (bytes.size() > size || encode(decode_modex(bytes, "here")) != bytes) std::abort();
    return 0;
}
