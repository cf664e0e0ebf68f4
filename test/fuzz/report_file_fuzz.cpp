// A report file either is refused in one line, or gives a record that reads back as itself once it is
// written.
// clang-format off
// sources: tools/report/record_reader.cpp btl_rdma/report/record_json.cpp
// clang-format on
#include <cstdlib>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/readable.hpp"
#include "btl_rdma/report/record_json.hpp"
#include "tools/report/record_reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace btl_rdma;
    report::Record record;
    try {
        record = report::parse_record({reinterpret_cast<const char*>(data), size});
    } catch (const Error& error) {
        if (readable(error.what()) != error.what()) std::abort();
        return 0;
    }
    if (report::parse_record(report::to_json(record).text()) != record) std::abort();
    return 0;
}
