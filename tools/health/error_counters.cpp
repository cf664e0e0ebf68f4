#include "tools/health/error_counters.hpp"

#include "btl_rdma/fabric/host/sysfs.hpp"

namespace btl_rdma::tools {
namespace {

using enum CounterMeaning;

// The names are those of Linux's drivers/infiniband. Counters that a program's own mistakes or a normal
// disconnection raise are left out.
constexpr CounterKind kKinds[]{
    // InfiniBand's PortCounters. Soft-RoCE has link_downed too.
    {"link_downed", kOutage, 8},
    {"symbol_error", kDamage, 16},
    {"link_error_recovery", kDamage, 8},
    {"port_rcv_errors", kDamage, 16},
    {"local_link_integrity_errors", kDamage, 4},
    {"excessive_buffer_overrun_errors", kDamage, 4},
    {"port_rcv_remote_physical_errors", kLoss, 16},
    {"port_xmit_discards", kLoss, 16},
    {"port_xmit_constraint_errors", kLoss, 8},
    {"port_rcv_constraint_errors", kLoss, 8},
    // The Ethernet interface.
    {"rx_crc_errors", kDamage},
    // mlx5
    {"rx_icrc_encapsulated", kLoss},
    {"out_of_sequence", kLoss},
    {"packet_seq_err", kLoss},
    {"implied_nak_seq_err", kLoss},
    {"local_ack_timeout_err", kLoss},
    // bnxt_re
    {"rx_roce_errors", kDamage},
    {"rx_roce_discards", kLoss},
    {"to_retransmits", kLoss},
    {"seq_err_naks_rcvd", kLoss},
    // irdma
    {"ip4InDiscards", kLoss},
    {"ip6InDiscards", kLoss},
    {"tcpRetransSegs", kLoss},
    // rxe
    {"out_of_seq_request", kLoss},
    {"rcvd_seq_err", kLoss},
    {"retry_exceeded_err", kLoss},
};

}  // namespace

std::span<const CounterKind> counter_kinds() { return kKinds; }

std::vector<ErrorCounter> read_error_counters(const std::string& sysfs_root, const std::string& device,
                                              unsigned port) {
    const std::string root = sysfs_root + "/class/infiniband/" + device + "/ports/" + std::to_string(port);
    std::vector<std::string> directories{root + "/counters/", root + "/hw_counters/"};
    if (const std::string line = read_attribute(root + "/gid_attrs/ndevs/0"); !line.empty())
        directories.push_back(sysfs_root + "/class/net/" + line.substr(0, line.find('\n')) + "/statistics/");
    std::vector<ErrorCounter> counters;
    for (std::size_t index = 0; index < std::size(kKinds); ++index) {
        for (const std::string& directory : directories) {
            // A counter that the adapter cannot serve reads "N/A (no PMA)".
            const std::string text = read_attribute(directory + kKinds[index].name);
            std::uint64_t value = 0;
            if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) continue;
            counters.push_back({static_cast<std::uint8_t>(index), value});
            break;
        }
    }
    return counters;
}

}  // namespace btl_rdma::tools
