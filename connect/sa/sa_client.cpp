#include "connect/sa/sa_client.hpp"

#include <endian.h>
#include <unistd.h>

#include <thread>

#include "btl_rdma_config.h"
#include "connect/sa/umad_port.hpp"

namespace btl_rdma::sa {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMostTries = 8;
constexpr std::uint16_t kDefaultPartition = 0x7fff;
constexpr std::chrono::milliseconds kLongestTable = 30s;

std::uint16_t default_pkey_index(const Port& port) {
    __be16 pkey = 0;
    for (int index = 0; index < port.device->limits.max_pkeys; ++index) {
        if (ibv_query_pkey(port.device->context.get(), port.number, index, &pkey) != 0) break;
        if (partition_of(be16toh(pkey)) == kDefaultPartition) return index;
    }
    return 0;
}

}  // namespace

QuerySource query_source_for(const Port& port) {
    return {port.device_name,        port.number, port.gid, port.pkey, port.sm_lid, port.sm_service_level,
            default_pkey_index(port)};
}

std::unique_ptr<SaClient> open_sa_client([[maybe_unused]] const QuerySource& source) {
    if constexpr (BTL_RDMA_HAVE_UMAD) return open_umad_port(source);
    throw Error("the plugin was built without libibumad");
}

std::optional<std::chrono::milliseconds> retry_delay(unsigned tries) {
    if (tries >= kMostTries) return std::nullopt;
    // The process ID spreads the retries of ranks that a busy SA turned away at the same time.
    return std::chrono::milliseconds(5 + getpid() % 5) * (1 << tries);
}

std::vector<PathRecord> query_paths(const QuerySource& source, const std::optional<Gid>& destination) {
    const std::unique_ptr<SaClient> client = open_sa_client(source);
    for (unsigned tries = 1;; ++tries) {
        client->send_query(destination);
        std::optional<PathAnswer> answer = client->receive(kLongestTable);
        if (!answer) throw Error("the subnet administrator gave no paths: it does not answer");
        if (answer->status == PathAnswer::Status::kAnswered) return std::move(answer->paths);
        const auto delay = retry_delay(tries);
        if (answer->status == PathAnswer::Status::kFailed || !delay)
            throw Error("the subnet administrator gave no paths: " + answer->fault);
        std::this_thread::sleep_for(*delay);
    }
}

}  // namespace btl_rdma::sa
