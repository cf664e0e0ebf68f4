#include "btl_rdma/report/record_text.hpp"

namespace btl_rdma::report {
namespace {

std::string amount(std::uint64_t count, const char* things, std::uint64_t bytes) {
    return std::to_string(count) + " " + things + ", " + std::to_string(bytes) + " bytes";
}

}  // namespace

std::string to_text(const Record& record) {
    using std::to_string;
    std::string text = "report of rank " + to_string(record.rank) + " on " + record.host + ": " +
                       std::string(kOutcomeNames.at(static_cast<std::size_t>(record.outcome)));
    if (record.outcome == Outcome::kNotUsed) return text + ": " + record.reason;
    // The ranks' lines can mingle.
    const auto line = [&](const std::string& label, const std::string& value) {
        text += "\n  rank " + to_string(record.rank) + " " + label + ": " + value;
    };
    const auto count = [&](const char* name) { return record.counters.at(name); };
    const auto number = [&](const char* name) { return to_string(count(name)); };
    line("peers",
         number("peers") + ", connections " + number("connections") + ", recoveries " + number("recoveries"));
    line("sent", amount(count("messages_sent"), "messages", count("bytes_sent")) + "; " +
                     number("ring_packets_sent") + " fragments by ring, " + number("messages_packed") +
                     " messages packed, " + number("credit_stalls") + " credit stalls");
    line("received", amount(count("messages_received"), "messages", count("bytes_received")));
    line("RDMA", amount(count("puts"), "writes", count("bytes_put")) + "; " +
                     amount(count("gets"), "reads", count("bytes_got")) + "; " + number("atomic_operations") +
                     " atomics");
    line("memory", number("cache_hits") + " cache hits, " + number("cache_misses") + " misses, " +
                       number("peak_pinned_bytes") + " bytes pinned at the peak");
    if (count("gpu_direct_bytes") != 0 || count("gpu_staged_bytes") != 0)
        line("GPU",
             number("gpu_direct_bytes") + " bytes direct, " + number("gpu_staged_bytes") + " bytes staged");
    for (const Rail& rail : record.rails) {
        line("rail " + rail.port, rail.fabric + ", connector " + rail.connectors + "; sent " +
                                      amount(rail.messages_sent, "messages", rail.bytes_sent) +
                                      "; received " +
                                      amount(rail.messages_received, "messages", rail.bytes_received) +
                                      "; RDMA " + to_string(rail.rdma_bytes) + " bytes");
    }
    return text;
}

}  // namespace btl_rdma::report
