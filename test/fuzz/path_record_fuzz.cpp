// An answer of the subnet administrator yields only usable paths, and no more than fit in it.
// sources: connect/sa/path_mad.cpp connect/sa/path_record.cpp
#include <cstdlib>

#include "connect/sa/path_mad.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma::sa;
    const PathAnswer answer = parse_answer({data, size});
    if (answer.paths.size() * sizeof(PathRecord) > size) std::abort();
    if ((answer.status == PathAnswer::Status::kAnswered) != answer.fault.empty()) std::abort();
    for (const PathRecord& path : answer.paths) {
        if (path.mtu() < IBV_MTU_256 || path.mtu() > IBV_MTU_4096 || to_string(path).empty()) std::abort();
    }
    return 0;
}
