#include "btl_rdma/report/metrics.hpp"

#include <algorithm>
#include <map>

#include "btl_rdma/base/json.hpp"

namespace btl_rdma::report {
namespace {

// One byte that is not UTF-8 would make the node exporter drop the file, so all beyond ASCII are spelt out.
std::string label(std::string_view name, std::string_view value) {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    std::string text = std::string(name) + "=\"";
    for (const unsigned char byte : value) {
        if (byte < ' ' || byte > '~') {
            text += {'%', kDigits[byte / 16], kDigits[byte % 16]};
            continue;
        }
        if (byte == '"' || byte == '\\') text += '\\';
        text += static_cast<char>(byte);
    }
    return text + '"';
}

// The samples of one metric, by their further labels.
template <class Value>
using Samples = std::map<std::string, Value>;

class Exposition {
  public:
    // The label "job" belongs to Prometheus's own scrape job.
    explicit Exposition(const Record& any)
        : labels_(label("host", any.host) + "," + label("mpi_job", std::to_string(any.job)) + "," +
                  label("scheduler_job", any.scheduler_job)) {}

    template <class Value>
    void add(const Metric& metric, const Samples<Value>& samples) {
        if (samples.empty()) return;
        const std::string name = "btl_rdma_" + metric.name + (metric.is_gauge ? "" : "_total");
        text_ += "# HELP " + name + " " + metric.help + "\n";
        text_ += "# TYPE " + name + (metric.is_gauge ? " gauge\n" : " counter\n");
        const std::string start = name + "{" + labels_;
        for (const auto& [labels, value] : samples)
            text_.append(start)
                .append(labels.empty() ? "" : ",")
                .append(labels)
                .append("} " + Json(value).text() + "\n");
    }
    [[nodiscard]] const std::string& text() const { return text_; }

  private:
    std::string labels_;
    std::string text_;
};

void add_ranks(Exposition& out, std::span<const Record> ranks) {
    Samples<std::uint64_t> states;
    for (const std::string_view name : kOutcomeNames) states[label("state", name)] = 0;
    for (const Record& rank : ranks)
        ++states[label("state", kOutcomeNames.at(static_cast<std::size_t>(rank.outcome)))];
    out.add({"ranks", "The job's ranks on this host, by their state", true}, states);
}

void add_rails(Exposition& out, std::span<const Record> ranks) {
    const auto add = [&](const Metric& metric, std::uint64_t Rail::*member) {
        Samples<std::uint64_t> samples;
        for (const Record& rank : ranks) {
            for (const Rail& rail : rank.rails) samples[label("port", rail.port)] += rail.*member;
        }
        out.add(metric, samples);
    };
    add({"rail_messages_sent", "Messages sent over the port"}, &Rail::messages_sent);
    add({"rail_bytes_sent", "Bytes of the messages sent over the port"}, &Rail::bytes_sent);
    add({"rail_messages_received", "Messages received over the port"}, &Rail::messages_received);
    add({"rail_bytes_received", "Bytes of the messages received over the port"}, &Rail::bytes_received);
    add({"rail_rdma_bytes", "Bytes written or read by RDMA over the port"}, &Rail::rdma_bytes);
}

// All ranks of a host see the same outage, so these are the largest of any rank and not the sum.
void add_faults(Exposition& out, std::span<const Record> ranks) {
    const auto labels = [](const std::string& port, Cause cause) {
        return label("port", port) + "," + label("cause", kCauseNames.at(static_cast<std::size_t>(cause)));
    };
    Samples<std::uint64_t> counts;
    Samples<double> seconds;
    for (const Record& rank : ranks) {
        Samples<FaultTotal> own;
        // Prometheus misses the first rise of a series that did not start at 0.
        for (const Rail& rail : rank.rails) {
            for (const Cause cause : {Cause::kPortDown, Cause::kDeviceFailed, Cause::kNoAnswer})
                own.try_emplace(labels(rail.port, cause));
        }
        for (const FaultTotal& total : rank.fault_totals) {
            FaultTotal& sum = own[labels(total.port, total.cause)];
            sum.count += total.count;
            sum.length += total.length;
        }
        for (const auto& [key, sum] : own) {
            counts[key] = std::max(counts[key], sum.count);
            seconds[key] = std::max(seconds[key], std::chrono::duration<double>(sum.length).count());
        }
    }
    out.add({"rail_faults", "Faults of the port, or of links from it, as the rank that saw most counts them"},
            counts);
    out.add({"rail_fault_seconds", "How long those faults lasted"}, seconds);
}

}  // namespace

std::string metrics_text(std::span<const Record> ranks, std::span<const Metric> metrics) {
    Exposition out(ranks.front());
    add_ranks(out, ranks);
    for (const Metric& metric : metrics) {
        std::uint64_t sum = 0;
        for (const Record& rank : ranks) {
            if (const auto found = rank.counters.find(metric.name); found != rank.counters.end())
                sum += found->second;
        }
        out.add(metric, Samples<std::uint64_t>{{"", sum}});
    }
    add_rails(out, ranks);
    add_faults(out, ranks);
    return out.text();
}

}  // namespace btl_rdma::report
