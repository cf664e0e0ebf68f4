#include "connect/sa/umad_port.hpp"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>

#include <cstring>

#include "connect/sa/path_mad.hpp"

namespace btl_rdma::sa {
namespace {

constexpr int kAnswerMilliseconds = 2000;
constexpr std::uint32_t kServicesQueuePair = 1;  // the general services interface, where the SA listens

// A datagram behind the kernel's header.
class MadBuffer {
  public:
    explicit MadBuffer(std::size_t room) : words_((umad_size() + room + 7) / 8) {}
    ib_user_mad* header() { return reinterpret_cast<ib_user_mad*>(words_.data()); }
    std::uint8_t* datagram() { return static_cast<std::uint8_t*>(umad_get_mad(header())); }

  private:
    std::vector<std::uint64_t> words_;
};

class UmadPort final : public SaClient {
  public:
    explicit UmadPort(QuerySource source)
        : source_(std::move(source)),
          descriptor_(umad_open_port(source_.device_name.c_str(), source_.port_number)) {
        if (descriptor_ < 0)
            throw Error("cannot open the port's umad device", errno != 0 ? errno : -descriptor_);
        fcntl(descriptor_, F_SETFD, FD_CLOEXEC);
        // With an RMPP version, the kernel reassembles a table from its segments.
        agent_ = umad_register(descriptor_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION,
                               nullptr);
        if (agent_ >= 0) return;
        umad_close_port(descriptor_);
        throw Error("cannot register with the umad device", -agent_);
    }
    UmadPort(const UmadPort&) = delete;
    UmadPort& operator=(const UmadPort&) = delete;
    ~UmadPort() override { umad_close_port(descriptor_); }

    [[nodiscard]] int descriptor() const override { return descriptor_; }

    void send_query(const std::optional<Gid>& destination) override {
        const umad_sa_packet query =
            encode(PathQuery{++transaction_, source_.gid, destination, source_.pkey});
        MadBuffer buffer(sizeof query);
        std::memcpy(buffer.datagram(), &query, sizeof query);
        ib_mad_addr_t& address = buffer.header()->addr;
        address.lid = htobe16(source_.sm_lid);
        address.sl = source_.sm_service_level;
        address.qpn = htobe32(kServicesQueuePair);
        address.qkey = htobe32(UMAD_QKEY);
        umad_set_pkey(buffer.header(), source_.default_pkey_index);
        check(umad_send(descriptor_, agent_, buffer.header(), sizeof query, kAnswerMilliseconds, 0),
              "cannot send a path query");
    }

    std::optional<PathAnswer> receive(std::chrono::milliseconds wait) override {
        int length = sizeof(umad_sa_packet);
        MadBuffer buffer(length);
        int result = umad_recv(descriptor_, buffer.header(), &length, static_cast<int>(wait.count()));
        if (result == -ENOSPC) {  // the table is still there, and `length` is now its size
            buffer = MadBuffer(length);
            result = umad_recv(descriptor_, buffer.header(), &length, 0);
        }
        if (result == -ETIMEDOUT || result == -EWOULDBLOCK || result == -EINTR) return std::nullopt;
        if (result < 0)
            return PathAnswer{transaction_,
                              PathAnswer::Status::kFailed,
                              Error("cannot read its answer", -result).what(),
                              {}};

        PathAnswer answer = parse_answer({buffer.datagram(), static_cast<std::size_t>(length)});
        if (answer.transaction != transaction_) return std::nullopt;
        // The kernel hands back the head of a query that got no answer.
        if (buffer.header()->status != 0)
            return PathAnswer{transaction_, PathAnswer::Status::kTryAgain, "it does not answer", {}};
        return answer;
    }

  private:
    QuerySource source_;
    int descriptor_;
    int agent_ = -1;
    std::uint32_t transaction_ = 0;
};

}  // namespace

std::unique_ptr<SaClient> open_umad_port(const QuerySource& source) {
    errno = 0;
    return std::make_unique<UmadPort>(source);
}

}  // namespace btl_rdma::sa
