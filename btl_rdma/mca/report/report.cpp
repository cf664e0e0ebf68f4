#include "btl_rdma/mca/report/report.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <mutex>

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/termination_watch.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

struct Rail {
    std::string name;
    std::string fabric;
    std::string connectors;
};

// Holds copies, since Open MPI 5.0 has ended its runtime by the time of the last report.
class Report {
  public:
    void add_rail(const Port& port) {
        rails_.push_back({port.name(), to_string(port.kind), transport().connectors_of(port)});
    }
    [[nodiscard]] bool has_file() const { return !directory_.empty(); }

    // Only the first error counts; what follows is its consequence.
    void publish(const std::string& outcome, const std::string& reason,
                 const PluginCounters& snapshot) noexcept {
        const std::lock_guard lock(mutex_);
        if (is_published_) return;
        is_published_ = true;
        if (is_printed_) say(as_text(outcome, reason, snapshot));
        try {
            if (has_file()) write_file(as_json(outcome, reason, snapshot).text() + "\n");
        } catch (const Error& error) {
            say(std::string(error.what()) + ". Check btl_rdma_report_dir");
        }
    }

  private:
    [[nodiscard]] std::string as_text(const std::string& outcome, const std::string& reason,
                                      const PluginCounters& snapshot) const;
    [[nodiscard]] Json as_json(const std::string& outcome, const std::string& reason,
                               const PluginCounters& snapshot) const;
    void write_file(const std::string& text) const;

    const PeerName name_ = own_name();
    const std::string host_ = own_host();
    const bool is_printed_ = parameter_values().truth("report");
    const std::string directory_ = parameter_values().text("report_dir");
    std::vector<Rail> rails_;
    std::mutex mutex_;
    bool is_published_ = false;
};

std::string amount(std::uint64_t count, const char* things, std::uint64_t bytes) {
    return std::to_string(count) + " " + things + ", " + std::to_string(bytes) + " bytes";
}

std::string Report::as_text(const std::string& outcome, const std::string& reason,
                            const PluginCounters& snapshot) const {
    using std::to_string;
    std::string text = "report of rank " + to_string(name_.rank) + " on " + host_ + ": " + outcome;
    if (rails_.empty()) return text + ": " + reason;
    // The ranks' lines can mingle.
    const auto line = [&](const std::string& label, const std::string& value) {
        text += "\n  rank " + to_string(name_.rank) + " " + label + ": " + value;
    };
    const Counters& all = snapshot.transport;
    line("peers", to_string(all.peers) + ", connections " + to_string(all.connections) + ", recoveries " +
                      to_string(all.recoveries));
    line("sent",
         amount(all.total(&PortCounters::messages_sent), "messages", all.total(&PortCounters::bytes_sent)) +
             "; " + to_string(all.ring_frags_sent) + " fragments by ring, " + to_string(all.messages_packed) +
             " messages packed, " + to_string(all.credit_stalls) + " credit stalls");
    line("received", amount(all.total(&PortCounters::messages_received), "messages",
                            all.total(&PortCounters::bytes_received)));
    line("RDMA", amount(all.puts, "writes", all.bytes_put) + "; " + amount(all.gets, "reads", all.bytes_got) +
                     "; " + to_string(all.atomics) + " atomics");
    line("memory", to_string(snapshot.memory.cache_hits) + " cache hits, " +
                       to_string(snapshot.memory.cache_misses) + " misses, " +
                       to_string(snapshot.memory.peak_pinned_bytes) + " bytes pinned at the peak");
    if (const std::uint64_t staged = snapshot.memory.gpu_staged_bytes;
        all.gpu_direct_bytes != 0 || staged != 0)
        line("GPU",
             to_string(all.gpu_direct_bytes) + " bytes direct, " + to_string(staged) + " bytes staged");
    for (std::size_t i = 0; i < rails_.size(); ++i) {
        const PortCounters& rail = all.by_port.at(i);
        line("rail " + rails_[i].name, rails_[i].fabric + ", connector " + rails_[i].connectors + "; sent " +
                                           amount(rail.messages_sent, "messages", rail.bytes_sent) +
                                           "; received " +
                                           amount(rail.messages_received, "messages", rail.bytes_received) +
                                           "; RDMA " + to_string(rail.rdma_bytes) + " bytes");
    }
    return text;
}

Json Report::as_json(const std::string& outcome, const std::string& reason,
                     const PluginCounters& snapshot) const {
    Json counters = Json::object();
    for (const Variable& variable : variables()) counters.set(variable.name, variable.read(snapshot));
    Json rails = Json::array();
    for (std::size_t i = 0; i < rails_.size(); ++i) {
        Json rail = Json::object();
        rail.set("port", rails_[i].name)
            .set("fabric", rails_[i].fabric)
            .set("connector", rails_[i].connectors);
        for (const RailVariable& variable : rail_variables())
            rail.set(variable.name, snapshot.transport.by_port.at(i).*variable.member);
        rails.add(rail);
    }
    Json json = Json::object();
    json.set("version", BTL_RDMA_VERSION).set("job", name_.job).set("rank", name_.rank).set("host", host_);
    json.set("outcome", outcome).set("reason", reason.empty() ? Json() : Json(reason));
    return json.set("counters", counters).set("rails", rails);
}

// By way of a rename, so that a process that is killed meanwhile leaves no half file.
void Report::write_file(const std::string& text) const {
    const std::string path =
        directory_ + "/btl-rdma." + std::to_string(name_.job) + "." + std::to_string(name_.rank) + ".json";
    const std::string draft = path + "." + std::to_string(getpid());
    if (mkdir(directory_.c_str(), 0777) != 0 && errno != EEXIST)
        throw Error("cannot make " + directory_, errno);
    const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) throw Error("cannot write " + path, errno);
    errno = ENOSPC;  // for a short write
    if (write(file.get(), text.data(), text.size()) == std::ssize(text) &&
        rename(draft.c_str(), path.c_str()) == 0)
        return;
    const int cause = errno;
    unlink(draft.c_str());
    throw Error("cannot write " + path, cause);
}

bool is_wanted() {
    return parameter_values().truth("report") || !parameter_values().text("report_dir").empty();
}

// Not destroyed by `exit`, which may find the watch's thread at work.
Report* report = nullptr;
TerminationWatch* watch = nullptr;

}  // namespace

void begin_report(const Fabric& fabric) {
    if (!is_wanted()) return;
    report = new Report;
    for (const Port& port : fabric.ports) report->add_rail(port);
    if (!report->has_file()) return;
    // When one rank fails, the launcher ends the others with SIGTERM.
    watch = new TerminationWatch([] { report->publish("terminated", "SIGTERM", current_counters()); });
}

void report_unused(const std::string& reason) {
    if (is_wanted()) Report().publish("not used", reason, {});
}

void report_error(const std::string& error, const PluginCounters& snapshot) noexcept {
    if (report != nullptr) report->publish("failed", error, snapshot);
}

void end_report() noexcept {
    if (report == nullptr) return;
    report->publish("finished", "", current_counters());
    delete std::exchange(watch, nullptr);
    delete std::exchange(report, nullptr);
}

}  // namespace btl_rdma
