#include "btl_rdma/mca/params/openib_notice.hpp"

#include <unistd.h>

#include <array>
#include <string_view>

#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

struct Equivalent {
    std::string_view old_name;
    const char* name;
    const char* value = nullptr;  // if the old one does not carry over
};

constexpr std::array<Equivalent, 23> kEquivalents{{
    {"if_include", "btl_rdma_if_include"},
    {"if_exclude", "btl_rdma_if_exclude"},
    {"ipaddr_include", "btl_rdma_if_include"},
    {"ipaddr_exclude", "btl_rdma_if_exclude"},
    {"cpc_include", "btl_rdma_cpc_include"},
    {"cpc_exclude", "btl_rdma_cpc_exclude"},
    {"connect_rdmacm_port", "btl_rdma_port_range", "FIRST-LAST"},
    {"gid_index", "btl_rdma_gid_index"},
    {"pkey", "btl_rdma_pkey"},
    {"ib_service_level", "btl_rdma_service_level"},
    {"ib_retry_count", "btl_rdma_retry_count"},
    {"ib_timeout", "btl_rdma_ack_timeout"},
    {"eager_limit", "btl_rdma_eager_limit"},
    {"rndv_eager_limit", "btl_rdma_rndv_eager_limit"},
    {"max_send_size", "btl_rdma_max_send_size"},
    {"min_rdma_pipeline_size", "btl_rdma_min_rdma_pipeline_size"},
    {"rdma_pipeline_frag_size", "btl_rdma_rdma_pipeline_frag_size"},
    {"rdma_pipeline_send_length", "btl_rdma_rdma_pipeline_send_length"},
    {"flags", "btl_rdma_flags"},
    {"exclusivity", "btl_rdma_exclusivity"},
    {"latency", "btl_rdma_latency"},
    {"bandwidth", "btl_rdma_bandwidth"},
    {"verbose", "btl_base_verbose", "10"},
}};

std::string advice_for(std::string_view name, std::string value) {
    // Like udcm, oob serves InfiniBand without IPoIB.
    if (const std::size_t at = value.find("udcm"); at != std::string::npos && name.starts_with("cpc_"))
        value.replace(at, std::string_view("udcm").size(), "oob");
    for (const Equivalent& equivalent : kEquivalents) {
        if (equivalent.old_name != name) continue;
        return std::string("use ") + equivalent.name + "=" + (equivalent.value ? equivalent.value : value);
    }
    return "no equivalent; leave it out";
}

}  // namespace

void give_openib_notice() {
    if (own_name().rank != 0) return;
    // The launcher hands on --mca options as variables.
    constexpr std::string_view kPrefix = "OMPI_MCA_btl_openib_";
    std::string lines;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        std::string_view setting = *variable;
        const std::size_t equals = setting.find('=');
        if (!setting.starts_with(kPrefix) || equals == std::string_view::npos) continue;
        const std::string name(setting.substr(kPrefix.size(), equals - kPrefix.size()));
        lines += "\n  btl_openib_" + name + ": " + advice_for(name, std::string(setting.substr(equals + 1)));
    }
    if (!lines.empty()) say("this job sets btl_openib parameters, which this plugin does not read:" + lines);
}

}  // namespace btl_rdma
