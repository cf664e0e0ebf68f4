// A value of btl-rdma-info's --expect options is either refused, or expects something.
// clang-format off
// sources: tools/info/expectations.cpp btl_rdma/parameters/number.cpp btl_rdma/parameters/text.cpp btl_rdma/fabric/name_list.cpp
// clang-format on
#include <cstdlib>

#include "btl_rdma/base/error.hpp"
#include "tools/info/expectations.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using btl_rdma::tools::Expectations;
    for (const auto take : {&Expectations::take_ports, &Expectations::take_rate, &Expectations::take_mtu}) {
        Expectations expected;
        bool is_refused = false;
        try {
            (expected.*take)(std::string(data, data + size));
        } catch (const btl_rdma::Error&) {
            is_refused = true;
        }
        const bool expects_nothing = expected.port_count == 0 && expected.port_names.empty() &&
                                     expected.megabits_per_second == 0 && expected.mtu == 0;
        if (is_refused != expects_nothing) std::abort();
    }
    return 0;
}
