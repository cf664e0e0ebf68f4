#include "connect/cm/kernel_paths.hpp"

#include <endian.h>

#include <deque>

#include "connect/cm/cm_connector.hpp"

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;
using Status = sa::PathAnswer::Status;

constexpr int kAnswerMilliseconds = 2000;
// Where ibacm runs, rdma_resolve_route waits for it without limit, and holds a lock of the library meanwhile.
// So the call is made on a thread, one at a time, and is cancelled only when the process is ending.
constexpr BackgroundCall::Life kResolving{.shortest = 100ms, .longest = 20 * 24h};

sa::PathRecord record_of(const ibv_sa_path_rec& path) {
    constexpr std::uint8_t kExactly = 2 << 6;  // the selector beside an MTU, a rate or a life time
    sa::PathRecord record;
    ibv_path_record& raw = record.raw;
    raw.dgid = path.dgid;
    raw.sgid = path.sgid;
    raw.dlid = path.dlid;
    raw.slid = path.slid;
    raw.flowlabel_hoplimit = htobe32(be32toh(path.flow_label) << 8 | path.hop_limit);
    raw.tclass = path.traffic_class;
    raw.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
    raw.pkey = path.pkey;
    raw.qosclass_sl = htobe16(path.sl);
    raw.mtu = kExactly | path.mtu;
    raw.rate = kExactly | path.rate;
    raw.packetlifetime = kExactly | path.packet_life_time;
    return record;
}

class KernelPaths final : public sa::PathSource {
  public:
    explicit KernelPaths(EventLoop& loop) : loop_(loop), channel_(open_cm_channel()), next_(loop) {
        loop_.watch(channel_->fd, EventLoop::Readiness::kReadable, [this] { read_event(); });
    }
    ~KernelPaths() override { loop_.unwatch(channel_->fd); }

    void ask(const Port& port, const Gid& destination, Handler handler) override {
        queries_.push_back(
            {ib_address(port.gid, port.pkey, 0), ib_address(destination, port.pkey, 0), std::move(handler)});
        if (queries_.size() == 1) next_.set({}, [this] { begin(); });
    }

  private:
    struct Query {
        sockaddr_storage source;
        sockaddr_storage destination;
        Handler handler;
    };

    void begin() {
        Query& query = queries_.front();
        try {
            id_ = create_cm_id(*channel_, RDMA_PS_IB);
            check(rdma_resolve_addr(id_.get(), reinterpret_cast<sockaddr*>(&query.source),
                                    reinterpret_cast<sockaddr*>(&query.destination), kAnswerMilliseconds),
                  "cannot resolve the address");
        } catch (const Error& error) {
            finish({0, Status::kFailed, error.what(), {}});
        }
    }

    void read_event() {
        rdma_cm_event* event = nullptr;
        if (rdma_get_cm_event(channel_.get(), &event) != 0) return;
        const rdma_cm_event_type type = event->event;
        const int status = event->status;
        rdma_ack_cm_event(event);
        if (!id_) return;
        if (type == RDMA_CM_EVENT_ADDR_RESOLVED) return resolve_route();
        if (type != RDMA_CM_EVENT_ROUTE_RESOLVED) return fail(std::abs(status));
        if (id_->route.num_paths > 0)
            return finish({0, Status::kAnswered, "", {record_of(*id_->route.path_rec)}});
        fail(ENODATA);
    }

    void resolve_route() {
        if (resolving_) return;
        try {
            resolving_.emplace(
                loop_, kResolving,
                [this] { return rdma_resolve_route(id_.get(), kAnswerMilliseconds) == 0 ? 0 : errno; },
                [this](int error_number) {
                    if (error_number != 0) fail(error_number);
                });
        } catch (const Error& error) {
            finish({0, Status::kFailed, error.what(), {}});
        }
    }

    // The kernel has one error number for "busy" and for "no such path", so neither counts as an answer.
    void fail(int error_number) {
        finish({0,
                error_number == ETIMEDOUT ? Status::kTryAgain : Status::kFailed,
                Error("cannot resolve the route", error_number).what(),
                {}});
    }

    void finish(const sa::PathAnswer& answer) {
        resolving_.reset();
        id_.reset();
        const Handler handler = std::move(queries_.front().handler);
        queries_.pop_front();
        if (!queries_.empty()) next_.set({}, [this] { begin(); });
        handler(answer);
    }

    EventLoop& loop_;
    CmChannel channel_;
    std::deque<Query> queries_;  // the first is under way
    Timer next_;
    CmId id_;
    std::optional<BackgroundCall> resolving_;  // last, since its thread uses `id_`
};

}  // namespace

std::unique_ptr<sa::PathSource> make_kernel_paths(EventLoop& loop) {
    return std::make_unique<KernelPaths>(loop);
}

}  // namespace btl_rdma::cpc
