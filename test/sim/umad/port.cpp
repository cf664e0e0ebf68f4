// A port's management device, with the kernel's part of RMPP done.
#include <infiniband/umad.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "test/sim/core/mailbox.hpp"
#include "test/sim/umad/administrator.hpp"

namespace btl_rdma::sim {
namespace {

constexpr int kAgent = 0;

struct Session {
    Mailbox* mailbox;
    const Port* port;
    bool registered;
    bool reassembles;
};

// Taken before the fabric's lock.
std::mutex sessions_mutex;
std::map<int, Session>& sessions() {
    static auto* const by_descriptor = new std::map<int, Session>;
    return *by_descriptor;
}

Session* find_session(int fd) {
    const std::lock_guard lock(sessions_mutex);
    const auto found = sessions().find(fd);
    return found == sessions().end() ? nullptr : &found->second;
}

int failure(int error) { return -(errno = error); }

const Port* management_port(const char* device, int number) {
    for (const Port& port : ports_of(current_host())) {
        if (port.device->removed || (device && strcmp(device, port.device->name) != 0)) continue;
        if (port.device->link == Link::kInfiniband && (number == UMAD_ANY_PORT || number == port.number))
            return &port;
    }
    return nullptr;
}

// A query that misses either is a fault only if the value has never changed. Otherwise it is lost.
bool reaches_manager(const Port& port, const ib_mad_addr_t& to) {
    return be16toh(to.lid) == manager_lid(port);
}
bool is_in_default_partition(const Port& port, const ib_mad_addr_t& to) {
    return to.pkey_index < kPkeyTableLength && (port.pkeys[to.pkey_index] | kFullMember) == 0xffff;
}

int check_query(const Session& session, const ib_user_mad& envelope, int length) {
    constexpr uint32_t kServicesQkey = 0x80010000;
    const auto& header = *reinterpret_cast<const umad_hdr*>(envelope.data);
    const ib_mad_addr_t& to = envelope.addr;
    const Port& port = *session.port;
    if (length < static_cast<int>(kSaHeaderBytes) || length > static_cast<int>(sizeof(umad_sa_packet))) {
        return broken(Rule::kMadFormat, "a query of %d bytes", length);
    }
    if (header.base_version != UMAD_BASE_VERSION || header.mgmt_class != UMAD_CLASS_SUBN_ADM ||
        header.class_version != UMAD_SA_CLASS_VERSION) {
        return broken(Rule::kMadFormat, "a query's class or version is not the administrator's");
    }
    if ((!reaches_manager(port, to) && port.managers == 0 && port.lid != 0) || be32toh(to.qpn) != 1 ||
        be32toh(to.qkey) != kServicesQkey) {
        return broken(Rule::kMadFormat, "a query goes to LID %d, QP %u, Q_Key %#x", be16toh(to.lid),
                      be32toh(to.qpn), be32toh(to.qkey));
    }
    if (requires_grh(port) && !to.grh_present) {
        return broken(Rule::kMadFormat, "the port requires a global route header");
    }
    if (!is_in_default_partition(port, to) && !port.tables_changed) {
        return broken(Rule::kMadFormat, "P_Key index %d is not the default partition's", to.pkey_index);
    }
    return 0;
}

// A letter holds what umad_recv returns, and becomes visible at once: a time-out costs no waiting.
void deliver(const Session& session, ib_user_mad envelope, int status, std::span<const char> mad) {
    envelope.status = status;
    envelope.length = sizeof envelope + mad.size();
    const Guard guard;
    Letter& letter = send_letter(*session.mailbox, nullptr, 0, 0, envelope.length);
    memcpy(letter.body(), &envelope, sizeof envelope);
    memcpy(letter.body() + sizeof envelope, mad.data(), mad.size());
}

}  // namespace

extern "C" {

int umad_init() { return 0; }
size_t umad_size() { return sizeof(ib_user_mad); }
void* umad_get_mad(void* umad) { return static_cast<ib_user_mad*>(umad)->data; }
int umad_get_pkey(void* umad) { return static_cast<ib_user_mad*>(umad)->addr.pkey_index; }

int umad_set_pkey(void* umad, int index) {
    static_cast<ib_user_mad*>(umad)->addr.pkey_index = index;
    return 0;
}

int umad_open_port(const char* device, int number) {
    const Port* port = management_port(device, number);
    if (!port) return failure(ENODEV);
    if (options().no_umad) {
        errno = EACCES;
        return -EIO;
    }
    Mailbox* mailbox = nullptr;
    {
        const Guard guard;
        mailbox = open_mailbox(Kind::kUmad, nullptr);
    }
    if (!mailbox) return -EIO;
    const std::lock_guard lock(sessions_mutex);
    sessions()[mailbox->fd] = {mailbox, port, false, false};
    return mailbox->fd;
}

int umad_close_port(int fd) {
    const std::lock_guard lock(sessions_mutex);
    const auto node = sessions().extract(fd);
    if (!node) return failure(EINVAL);
    const Guard guard;
    close_mailbox(*node.mapped().mailbox);
    return 0;
}

int umad_register(int fd, int management_class, int version, uint8_t rmpp_version, long[16 / sizeof(long)]) {
    Session* session = find_session(fd);
    if (!session || session->registered || management_class != UMAD_CLASS_SUBN_ADM ||
        version != UMAD_SA_CLASS_VERSION) {
        return failure(EPERM);
    }
    session->registered = true;
    session->reassembles = rmpp_version == UMAD_RMPP_VERSION;
    return kAgent;
}

int umad_register2(int fd, umad_reg_attr* attr, uint32_t* agent) {
    *agent = kAgent;
    return attr->flags
               ? EINVAL
               : -umad_register(fd, attr->mgmt_class, attr->mgmt_class_version, attr->rmpp_version, nullptr);
}

int umad_unregister(int fd, int agent) {
    Session* session = find_session(fd);
    if (!session || agent != kAgent) return failure(EINVAL);
    session->registered = false;
    return 0;
}

int umad_send(int fd, int agent, void* umad, int length, int timeout_ms, int) {
    const Session* session = find_session(fd);
    auto& envelope = *static_cast<ib_user_mad*>(umad);
    if (!session || !session->registered || agent != kAgent || check_query(*session, envelope, length))
        return failure(EIO);
    envelope.agent_id = agent;
    umad_sa_packet query{};
    memcpy(&query, envelope.data, length);
    // The kernel keeps the upper half of a transaction ID for itself.
    query.mad_hdr.tid = htobe64(uint64_t{0x5157} << 32 | static_cast<uint32_t>(be64toh(query.mad_hdr.tid)));
    const Port& port = *session->port;
    const bool arrives =
        port.up && reaches_manager(port, envelope.addr) && is_in_default_partition(port, envelope.addr);
    uint64_t ordinal = 0;
    {
        const Guard guard;
        ordinal = ++this_process().counts.sa_queries;
        if (arrives) ++fabric().sa_queries;
    }
    const bool busy = ordinal <= options().sa_busy;
    if (timeout_ms == 0) return 0;  // no answer is expected, so the kernel drops it
    if (!arrives || (!busy && ordinal <= options().sa_busy + options().sa_silent)) {
        deliver(*session, envelope, ETIMEDOUT, {reinterpret_cast<const char*>(&query), sizeof query.mad_hdr});
        return 0;
    }
    std::vector<char> answer = answer_query(port, query, busy);
    if (!session->reassembles) answer.resize(sizeof query);
    deliver(*session, envelope, 0, answer);
    return 0;
}

int umad_poll(int fd, int timeout_ms) {
    pollfd bell{fd, POLLIN, 0};
    const int ready = poll(&bell, 1, timeout_ms);
    return ready > 0 ? 0 : ready == 0 ? -ETIMEDOUT : -EIO;
}

int umad_recv(int fd, void* umad, int* length, int timeout_ms) {
    const Session* session = find_session(fd);
    if (!session || *length < static_cast<int>(sizeof(umad_sa_packet))) return failure(EINVAL);
    if (const int error = timeout_ms ? umad_poll(fd, timeout_ms) : 0) return failure(-error);
    const Guard guard;
    Letter* letter = session->mailbox->letters.front();
    if (!letter) return failure(EWOULDBLOCK);
    const int room = *length;
    *length = static_cast<int>(letter->length - sizeof(ib_user_mad));
    // An answer that does not fit stays, and only its first segment is shown.
    memcpy(umad, letter->body(),
           *length > room ? sizeof(ib_user_mad) + sizeof(umad_sa_packet) : letter->length);
    if (*length > room) return failure(ENOSPC);
    release(take_letter(*session->mailbox));
    return kAgent;
}

}  // extern "C"
}  // namespace btl_rdma::sim
