// The bytes of a record either are refused, or give a record that stays the same through encoding.
// sources: btl_rdma/report/record_bytes.cpp
#include <cstdlib>

#include "btl_rdma/report/record_bytes.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma::report;
    const std::optional<Record> record = decode({data, size});
    if (record && decode(encode(*record)) != record) std::abort();
    return 0;
}
