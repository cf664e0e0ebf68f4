#include "btl_rdma/mca/report/system_log.hpp"

#include <syslog.h>

#include "btl_rdma/base/json.hpp"

namespace btl_rdma {
namespace {

// Quoted and escaped, so that no name can pass for another field or another line.
std::string field(const char* name, const Json& value) {
    return std::string(" ") + name + "=" + value.text();
}

}  // namespace

SystemLog::SystemLog(const report::Record& own)
    : prefix_(field("host", own.host) + field("job", own.job) +
              (own.scheduler_job.empty() ? "" : field("scheduler_job", own.scheduler_job)) +
              field("rank", own.rank)) {}

void SystemLog::write(const report::Fault& fault) {
    if (!claims_.speaks_for("syslog " + fault.port + " " + fault.peer_host + " " + fault.peer_port)) return;
    std::string text = field("event", fault.length ? "recovered" : "fault") + field("port", fault.port);
    if (fault.peer_rank) text += field("peer_host", fault.peer_host) + field("peer_port", fault.peer_port);
    text += field("cause", std::string(report::kCauseNames.at(static_cast<std::size_t>(fault.cause))));
    if (!fault.length) return write_line(LOG_WARNING, text + field("detail", fault.detail));
    write_line(LOG_NOTICE, text + field("seconds", std::chrono::duration<double>(*fault.length).count()));
}

void SystemLog::write_failure(const std::string& reason) const {
    if (claims_.claim("syslog failure"))
        write_line(LOG_ERR, field("event", "failed") + field("reason", reason));
}

// With no openlog, which would change the name and the facility of the program's own lines.
void SystemLog::write_line(int priority, const std::string& text) const {
    syslog(LOG_USER | priority, "btl_rdma:%s%s", prefix_.c_str(), text.c_str());
}

}  // namespace btl_rdma
