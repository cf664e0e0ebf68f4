#include "btl_rdma/base/json.hpp"
#include "tools/check/reports.hpp"

namespace btl_rdma::tools {
namespace {

Json array_of(const std::vector<std::string>& texts) {
    Json array = Json::array();
    for (const std::string& text : texts) array.add(text);
    return array;
}

Json as_json(const HostRecord& host) {
    Json unused = Json::array(), ports = Json::array();
    for (const PortRecord& port : host.ports) {
        const bool is_used = port.use == PortUse::kUsed;
        if (!is_used) unused.add(port.unused_line());
        if (port.name.empty()) continue;
        Json one = Json::object(), rises = Json::object();
        for (const ErrorCounter& rise : port.rises) rises.set(rise.kind().name, rise.value);
        one.set("port", port.name).set("used", is_used);
        one.set("megabits_per_second", is_used ? Json(port.megabits_per_second) : Json());
        ports.add(one.set("outages", port.outages).set("counter_rises", rises));
    }
    return Json::object().set("host", host.name).set("unused", unused).set("ports", ports);
}

Json as_json(const Observations& seen, const Link& link, LinkState state) {
    Json json = Json::object();
    json.set("from", seen.hosts[link.from.host].name).set("to", seen.hosts[link.to.host].name);
    json.set("state", to_string(state));
    if (link.has_route())
        json.set("from_port", seen.port(link.from).name).set("to_port", seen.port(link.to).name);
    if (state == LinkState::kBroken) {
        json.set("reason", link.failure);
    } else {
        json.set("microseconds", double{link.speed().microseconds});
        json.set("megabytes_per_second", double{link.speed().megabytes_per_second});
    }
    return json.set("measurements", link.successes + link.failures).set("failures", link.failures);
}

Json as_json(const Observations& seen, const Verdict& verdict) {
    Json json = Json::object();
    json.set("host", seen.hosts[verdict.host].name).set("verdict", to_string(verdict.health));
    json.set("reason", verdict.reason).set("remedy", verdict.remedy.empty() ? Json() : Json(verdict.remedy));
    return json.set("ports", array_of(verdict.ports)).set("fails", verdict.fails);
}

}  // namespace

std::string json_report(const Observations& seen, const Judgement& judgement) {
    Json hosts = Json::array(), links = Json::array(), verdicts = Json::array(), json = Json::object();
    for (const HostRecord& host : seen.hosts) hosts.add(as_json(host));
    for (std::size_t index = 0; index < seen.links.size(); ++index)
        links.add(as_json(seen, seen.links[index], judgement.grades[index].state));
    for (const Verdict& verdict : judgement.verdicts) verdicts.add(as_json(seen, verdict));
    json.set("hosts", hosts).set("links", links);
    json.set("broken", judgement.links(LinkState::kBroken)).set("slow", judgement.links(LinkState::kSlow));
    json.set("passed", judgement.passes()).set("verdicts", verdicts).set("notes", array_of(judgement.notes));
    return json.set("seconds", seen.length.count()).text() + '\n';
}

}  // namespace btl_rdma::tools
