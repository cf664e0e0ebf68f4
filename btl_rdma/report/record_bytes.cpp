#include "btl_rdma/report/record_bytes.hpp"

#include <concepts>
#include <limits>
#include <type_traits>

namespace btl_rdma::report {
namespace {

// A change to `fields` raises it.
constexpr std::uint8_t kLayout = 1;

template <class Value, class Plain>
concept Is = std::same_as<std::remove_const_t<Value>, Plain>;

// Each structure lists its fields once, for writing and for reading.
void fields(Is<Rail> auto& it, auto& each) {
    each(it.port, it.fabric, it.connectors, it.megabits_per_second, it.was_down_at_start, it.messages_sent,
         it.bytes_sent, it.messages_received, it.bytes_received, it.rdma_bytes, it.connections_by_connector);
}
void fields(Is<UnusedPort> auto& it, auto& each) { each(it.port, it.reason); }
void fields(Is<SizeClass> auto& it, auto& each) { each(it.up_to, it.messages, it.transfers); }
void fields(Is<FaultTotal> auto& it, auto& each) {
    each(it.port, it.peer_host, it.peer_port, it.cause, it.count, it.length, it.first, it.last);
}
void fields(Is<Record> auto& it, auto& each) {
    each(it.version, it.job, it.scheduler_job, it.rank, it.job_size, it.host, it.pml, it.started, it.ended,
         it.outcome, it.reason, it.counters, it.rails, it.unused_ports, it.unreachable_ranks,
         it.unreachable_hosts, it.sizes, it.fault_totals);
}

// A number takes seven bits of each byte, lowest first, and the top bit says that more follow.
constexpr std::uint8_t kMore = 0x80;

struct Writer {
    std::vector<std::uint8_t> bytes{kLayout};

    void operator()(const auto&... values) { (put(values), ...); }

    template <class Value>
    void put(const Value& value) {
        if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
            auto rest = static_cast<std::uint64_t>(value);
            for (; rest >= kMore; rest >>= 7) bytes.push_back(static_cast<std::uint8_t>(rest | kMore));
            bytes.push_back(static_cast<std::uint8_t>(rest));
        } else if constexpr (requires { value.begin(); }) {
            put(value.size());
            for (const auto& item : value) put(item);
        } else {
            fields(value, *this);
        }
    }
    void put(char letter) { bytes.push_back(static_cast<std::uint8_t>(letter)); }
    void put(std::chrono::milliseconds length) { put(length.count()); }
    void put(Time time) { put(time.time_since_epoch()); }
    void put(const std::optional<Time>& time) { put(time.value_or(Time())); }
    void put(const std::pair<const std::string, std::uint64_t>& count) { (*this)(count.first, count.second); }
};

struct Reader {
    std::span<const std::uint8_t> rest;
    bool is_sound = true;

    void operator()(auto&... values) { (get(values), ...); }

    std::uint64_t number(std::uint64_t most) {
        std::uint64_t value = 0;
        for (int shift = 0; is_sound && !rest.empty() && shift < 64; shift += 7) {
            const std::uint8_t byte = rest.front();
            rest = rest.subspan(1);
            value |= static_cast<std::uint64_t>(byte & ~kMore) << shift;
            if (byte < kMore && value <= most) return value;
            if (byte < kMore) break;
        }
        is_sound = false;
        return 0;
    }
    // Each item takes at least a byte.
    std::size_t length() { return number(rest.empty() ? 0 : rest.size() - 1); }

    template <class Value>
    void get(Value& value) {
        if constexpr (std::is_integral_v<Value>) {
            value = static_cast<Value>(number(std::numeric_limits<Value>::max()));
        } else if constexpr (requires { typename Value::mapped_type; }) {
            for (std::size_t left = length(); left > 0 && is_sound; --left) {
                std::string name;
                get(name);
                get(value[name]);
            }
        } else if constexpr (requires { value.emplace_back(); }) {
            for (std::size_t left = length(); left > 0 && is_sound; --left) get(value.emplace_back());
        } else {
            fields(value, *this);
        }
    }
    void get(std::string& text) {
        const std::size_t size = length();
        is_sound = is_sound && size <= rest.size();
        if (!is_sound) return;
        text.assign(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(size));
        rest = rest.subspan(size);
    }
    void get(Outcome& outcome) { outcome = static_cast<Outcome>(number(kOutcomeNames.size() - 1)); }
    void get(Cause& cause) { cause = static_cast<Cause>(number(kCauseNames.size() - 1)); }
    // The bound, of some thousand years, keeps sums of lengths in range.
    void get(std::chrono::milliseconds& length) { length = std::chrono::milliseconds(number(1ULL << 46)); }
    void get(Time& time) {
        std::chrono::milliseconds since{};
        get(since);
        time = Time(since);
    }
    void get(std::optional<Time>& time) {
        get(time.emplace());
        if (time == Time()) time.reset();
    }
};

}  // namespace

std::vector<std::uint8_t> encode(const Record& record) {
    Writer writer;
    writer(record);
    return std::move(writer.bytes);
}

std::optional<Record> decode(std::span<const std::uint8_t> bytes) {
    if (bytes.empty() || bytes.front() != kLayout) return std::nullopt;
    Reader reader{bytes.subspan(1)};
    Record record;
    reader(record);
    if (!reader.is_sound || !reader.rest.empty()) return std::nullopt;
    return record;
}

}  // namespace btl_rdma::report
