// Makes rank 1 look like a later release, by standing between Open MPI and PMIx.
#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {

// A pmix_value_t that holds bytes, as the PMIx standard lays it out.
struct PmixBytes {
    static constexpr std::uint16_t kType = 27;

    std::uint16_t type;
    unsigned char* bytes;
    std::size_t size;
};

namespace {

bool is_rank_one() {
    const char* rank = std::getenv("PMIX_RANK");
    return rank != nullptr && std::string_view(rank) == "1";
}

bool is_modex_entry(std::string_view key, const PmixBytes& value) {
    return key.starts_with("btl") && key.find("rdma") != std::string_view::npos &&
           value.type == PmixBytes::kType && value.size > 0;
}

}  // namespace

extern "C" int PMIx_Put(std::uint8_t scope, const char* key, PmixBytes* value) {
    // Open MPI 4.1 loads the library late, where RTLD_NEXT may not reach.
    static void* const library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    static void* const next = dlsym(library != nullptr ? library : RTLD_NEXT, "PMIx_Put");
    if (next == nullptr) std::abort();
    // A modex entry begins with the low byte of its version.
    if (job.next_wire_version && is_rank_one() && is_modex_entry(key, *value)) ++value->bytes[0];
    return reinterpret_cast<decltype(&PMIx_Put)>(next)(scope, key, value);
}

}  // namespace btl_rdma::test
