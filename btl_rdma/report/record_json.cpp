#include "btl_rdma/report/record_json.hpp"

namespace btl_rdma::report {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json seconds(std::chrono::milliseconds length) { return std::chrono::duration<double>(length).count(); }
Json seconds(Time time) { return seconds(time.time_since_epoch()); }
template <class Value>
Json seconds(const std::optional<Value>& value) {
    return value ? seconds(*value) : Json();
}
Json name_of(Cause cause) { return std::string(kCauseNames.at(static_cast<std::size_t>(cause))); }

template <class Value>
Json array_of(const std::vector<Value>& values);

template <class Map>
Json object_of(const Map& counts) {
    Json json = Json::object();
    for (const auto& [name, count] : counts) json.set(name, count);
    return json;
}

Json json_of(const Json& scalar) { return scalar; }

Json json_of(const Rail& rail) {
    Json json = Json::object();
    json.set("port", rail.port).set("fabric", rail.fabric).set("connector", rail.connectors);
    json.set("messages_sent", rail.messages_sent).set("bytes_sent", rail.bytes_sent);
    json.set("messages_received", rail.messages_received).set("bytes_received", rail.bytes_received);
    json.set("rdma_bytes", rail.rdma_bytes);
    json.set("megabits_per_second", rail.megabits_per_second != 0 ? Json(rail.megabits_per_second) : Json());
    json.set("down_at_start", rail.was_down_at_start);
    return json.set("connections", object_of(rail.connections_by_connector));
}

Json json_of(const UnusedPort& port) {
    return Json::object().set("port", port.port).set("reason", port.reason);
}

Json json_of(const HostTraffic& traffic) {
    Json json = Json::object();
    json.set("host", traffic.host).set("ranks", array_of(traffic.ranks));
    json.set("messages_sent", array_of(traffic.messages_sent))
        .set("bytes_sent", array_of(traffic.bytes_sent));
    return json.set("bytes_put", array_of(traffic.bytes_put)).set("bytes_got", array_of(traffic.bytes_got));
}

Json json_of(const SizeClass& size) {
    return Json::object()
        .set("up_to", size.up_to)
        .set("messages", size.messages)
        .set("transfers", size.transfers);
}

Json json_of(const Fault& fault) {
    Json json = Json::object();
    json.set("began", seconds(fault.began)).set("seconds", seconds(fault.length)).set("port", fault.port);
    json.set("peer_rank", fault.peer_rank ? Json(*fault.peer_rank) : Json());
    json.set("peer_host", text_or_null(fault.peer_host)).set("peer_port", text_or_null(fault.peer_port));
    return json.set("cause", name_of(fault.cause)).set("detail", fault.detail);
}

Json json_of(const FaultTotal& total) {
    Json json = Json::object();
    json.set("port", total.port);
    json.set("peer_host", text_or_null(total.peer_host)).set("peer_port", text_or_null(total.peer_port));
    json.set("cause", name_of(total.cause)).set("count", total.count).set("seconds", seconds(total.length));
    return json.set("first", seconds(total.first)).set("last", seconds(total.last));
}

template <class Value>
Json array_of(const std::vector<Value>& values) {
    Json json = Json::array();
    for (const Value& value : values) json.add(json_of(value));
    return json;
}

}  // namespace

Json to_json(const Record& record) {
    Json json = Json::object();
    json.set("version", record.version)
        .set("job", record.job)
        .set("rank", record.rank)
        .set("host", record.host);
    json.set("outcome", std::string(kOutcomeNames.at(static_cast<std::size_t>(record.outcome))));
    json.set("reason", text_or_null(record.reason));
    json.set("counters", object_of(record.counters)).set("rails", array_of(record.rails));
    // The keys above are those of format 1, in its order.
    json.set("format", kFormatVersion).set("scheduler_job", text_or_null(record.scheduler_job));
    json.set("job_size", record.job_size).set("pml", text_or_null(record.pml));
    json.set("started", seconds(record.started)).set("ended", seconds(record.ended));
    json.set("unused_ports", array_of(record.unused_ports));
    json.set("unreachable_ranks", record.unreachable_ranks);
    json.set("unreachable_hosts", array_of(record.unreachable_hosts));
    json.set("sizes", array_of(record.sizes)).set("fault_totals", array_of(record.fault_totals));
    return json.set("faults", array_of(record.faults)).set("peers", array_of(record.peers));
}

}  // namespace btl_rdma::report
