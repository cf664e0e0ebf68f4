#include "tools/report/record_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/readable.hpp"

namespace btl_rdma::report {
namespace {

using Tree = nlohmann::json;

// The end of the year 9999. Sums and differences of such times cannot overflow.
constexpr double kMostSeconds = 253'402'300'799;

// The plugin writes each byte of a name as one character. A name that does not give UTF-8 that way has come
// from another program, or has another encoding, and keeps its characters.
std::string restored(const std::string& characters) {
    std::string bytes;
    char32_t code = 0;
    for (std::string_view rest = characters; !rest.empty();) {
        const std::size_t length = utf8_length(rest, code);
        if (length == 0 || code > 0xff) return characters;
        bytes += static_cast<char>(code);
        rest.remove_prefix(length);
    }
    for (std::string_view rest = bytes; !rest.empty();) {
        const std::size_t length = utf8_length(rest, code);
        if (length == 0) return characters;
        rest.remove_prefix(length);
    }
    return bytes;
}

// A value in the file, with its key for messages. One that is absent or null reads as 0 or as empty.
class Field {
  public:
    Field(const Tree& tree, std::string_view key) : tree_(tree), key_(key) {}

    [[nodiscard]] bool is_there() const { return !tree_.is_null(); }

    Field operator[](const char* key) const {
        static const Tree absent;
        require(tree_.is_object(), "an object");
        const auto found = tree_.find(key);
        return {found == tree_.end() ? absent : *found, key};
    }

    [[nodiscard]] std::string text() const {
        require(!is_there() || tree_.is_string(), "a string");
        return is_there() ? restored(tree_.get_ref<const std::string&>()) : "";
    }

    [[nodiscard]] bool truth() const {
        require(!is_there() || tree_.is_boolean(), "true or false");
        return is_there() && tree_.get<bool>();
    }

    // jq writes large numbers as 1e+18, and rounds the largest up beyond 64 bits.
    [[nodiscard]] std::uint64_t count() const {
        if (tree_.is_number_unsigned()) return tree_.get<std::uint64_t>();
        const double value = number();
        require(value == std::floor(value), "a whole number");
        return value < 0x1p64 ? static_cast<std::uint64_t>(value) : std::numeric_limits<std::uint64_t>::max();
    }

    [[nodiscard]] std::uint32_t small_count() const {
        const std::uint64_t value = count();
        require(value <= std::numeric_limits<std::uint32_t>::max(), "below 4294967296");
        return static_cast<std::uint32_t>(value);
    }

    // A length is negative if the host's clock was set back meanwhile.
    [[nodiscard]] std::chrono::milliseconds length() const {
        const double seconds = tree_.is_number() ? std::max(tree_.get<double>(), 0.0) : number();
        require(seconds <= kMostSeconds, "a time in seconds");
        return std::chrono::milliseconds(std::llround(seconds * 1000));
    }

    [[nodiscard]] Time time() const { return Time(length()); }

    template <class Read>
    [[nodiscard]] auto optional(Read read) const {
        return is_there() ? std::optional(std::invoke(read, *this)) : std::nullopt;
    }

    template <class Read>
    [[nodiscard]] auto list(Read read) const {
        require(!is_there() || tree_.is_array(), "a list");
        std::vector<std::invoke_result_t<Read, const Field&>> values;
        values.reserve(tree_.size());
        for (const Tree& item : tree_) values.push_back(std::invoke(read, Field(item, key_)));
        return values;
    }

    template <class Map>
    void read_counts(Map& counts) const {
        require(!is_there() || tree_.is_object(), "an object");
        for (const auto& item : tree_.items())
            counts[restored(item.key())] = Field(item.value(), item.key()).count();
    }

    void require(bool condition, const char* what) const {
        if (!condition) throw Error("it is damaged: \"" + readable(key_, 40) + "\" is not " + what);
    }

  private:
    [[nodiscard]] double number() const {
        if (!is_there()) return 0;
        require(tree_.is_number() && tree_.get<double>() >= 0, "a number from 0 up");
        return tree_.get<double>();
    }

    const Tree& tree_;
    std::string_view key_;
};

Cause cause_of(const Field& field) {
    const auto* const found = std::ranges::find(kCauseNames, field.text());
    return found == kCauseNames.end() ? Cause::kOther : static_cast<Cause>(found - kCauseNames.begin());
}

Outcome outcome_of(const Field& field) {
    const auto* const found = std::ranges::find(kOutcomeNames, field.text());
    field.require(found != kOutcomeNames.end(), "a known outcome");
    return static_cast<Outcome>(found - kOutcomeNames.begin());
}

Rail rail_of(const Field& field) {
    Rail rail;
    rail.port = field["port"].text();
    rail.fabric = field["fabric"].text();
    rail.connectors = field["connector"].text();
    rail.megabits_per_second = field["megabits_per_second"].small_count();
    rail.was_down_at_start = field["down_at_start"].truth();
    rail.messages_sent = field["messages_sent"].count();
    rail.bytes_sent = field["bytes_sent"].count();
    rail.messages_received = field["messages_received"].count();
    rail.bytes_received = field["bytes_received"].count();
    rail.rdma_bytes = field["rdma_bytes"].count();
    field["connections"].read_counts(rail.connections_by_connector);
    return rail;
}

UnusedPort unused_port_of(const Field& field) { return {field["port"].text(), field["reason"].text()}; }

HostTraffic traffic_of(const Field& field) {
    HostTraffic traffic;
    traffic.host = field["host"].text();
    traffic.ranks = field["ranks"].list(&Field::small_count);
    const auto column = [&](const char* key) {
        std::vector<std::uint64_t> values = field[key].list(&Field::count);
        field[key].require(values.size() == traffic.ranks.size(), "as long as \"ranks\"");
        return values;
    };
    traffic.messages_sent = column("messages_sent");
    traffic.bytes_sent = column("bytes_sent");
    traffic.bytes_put = column("bytes_put");
    traffic.bytes_got = column("bytes_got");
    return traffic;
}

SizeClass size_of(const Field& field) {
    return {field["up_to"].count(), field["messages"].count(), field["transfers"].count()};
}

Fault fault_of(const Field& field) {
    return {.began = field["began"].time(),
            .length = field["seconds"].optional(&Field::length),
            .port = field["port"].text(),
            .peer_rank = field["peer_rank"].optional(&Field::small_count),
            .peer_host = field["peer_host"].text(),
            .peer_port = field["peer_port"].text(),
            .cause = cause_of(field["cause"]),
            .detail = field["detail"].text()};
}

FaultTotal fault_total_of(const Field& field) {
    return {.port = field["port"].text(),
            .peer_host = field["peer_host"].text(),
            .peer_port = field["peer_port"].text(),
            .cause = cause_of(field["cause"]),
            .count = field["count"].count(),
            .length = field["seconds"].length(),
            .first = field["first"].time(),
            .last = field["last"].time()};
}

Record record_of(const Field& file) {
    Record record;
    record.version = file["version"].text();
    record.job = file["job"].small_count();
    record.scheduler_job = file["scheduler_job"].text();
    record.rank = file["rank"].small_count();
    record.job_size = file["job_size"].small_count();
    record.host = file["host"].text();
    record.pml = file["pml"].text();
    record.started = file["started"].optional(&Field::time);
    record.ended = file["ended"].optional(&Field::time);
    record.outcome = outcome_of(file["outcome"]);
    record.reason = file["reason"].text();
    file["counters"].read_counts(record.counters);
    record.rails = file["rails"].list(rail_of);
    record.unused_ports = file["unused_ports"].list(unused_port_of);
    record.unreachable_ranks = file["unreachable_ranks"].count();
    record.unreachable_hosts = file["unreachable_hosts"].list(&Field::text);
    record.peers = file["peers"].list(traffic_of);
    record.sizes = file["sizes"].list(size_of);
    record.faults = file["faults"].list(fault_of);
    record.fault_totals = file["fault_totals"].list(fault_total_of);
    return record;
}

Tree tree_of(std::string_view text) {
    // A file whose data had not reached the disk when its host crashed may hold zeros in its place.
    const std::size_t end = text.find_last_not_of(std::string_view(" \t\r\n\0", 5)) + 1;
    if (end == 0) throw Error("it is empty");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        throw Error("it is in UTF-16; convert it to UTF-8");
    try {
        return Tree::parse(text.data(), text.data() + end);
    } catch (const Tree::parse_error& error) {
        if (error.byte > end) throw Error("it is cut off after " + std::to_string(end) + " bytes");
        throw Error("it is not JSON (at byte " + std::to_string(error.byte) + ")");
    } catch (const Tree::out_of_range&) {
        throw Error("it holds a number that is too large");
    }
}

}  // namespace

Record parse_record(std::string_view text) {
    const Tree tree = tree_of(text);
    const auto has = [&](const char* key) { return tree.contains(key) && !tree.at(key).is_null(); };
    const bool has_format = has("format") && tree.at("format").is_number();
    const Field file(tree, "");
    if (has("job") && has("rank") && has_format && file["format"].count() > kFormatVersion) {
        throw Error("it has format " + std::to_string(file["format"].count()) +
                    ", which needs a newer btl-rdma-report");
    }
    if (!std::ranges::all_of(std::array{"job", "rank", "host", "outcome", "counters", "rails"}, has))
        throw Error("it is not a report of btl-rdma");
    file["format"].require(has_format || !has("format"), "a number");
    return record_of(file);
}

}  // namespace btl_rdma::report
