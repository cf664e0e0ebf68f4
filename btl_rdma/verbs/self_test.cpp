#include "btl_rdma/verbs/self_test.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/verbs/receive_poster.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {
namespace {

constexpr std::chrono::milliseconds kPatience{2000};
constexpr std::uint32_t kDepth = 16;
constexpr std::uint64_t kSendId = 1U << 8;
constexpr std::uint64_t kReceiveId = 1U << 9;
constexpr std::uint32_t kLongest = 256;
// These come in the CQE, inline in one to four blocks, and by pointer.
constexpr std::array<std::uint32_t, 6> kLengths{16, 64, 128, 192, 208, kLongest};

struct Buffers {
    using Buffer = std::array<std::uint8_t, kLongest>;
    Buffer source, received, written, read;
    std::uint64_t word, before_add, before_swap;
};

// One queue pair that is connected to itself.
class Loop {
  public:
    Loop(QueuePairFactory& factory, CompletionPoller& completions, ibv_srq* srq, const ibv_mr& region)
        : completions_(completions),
          region_(region),
          queue_pair_(factory.create({completions.get(), completions.get(), srq, kDepth,
                                      srq == nullptr ? 4U : 0U, completions.direct(), completions.direct()})),
          sends_(queue_pair_, kDepth, kSendId),
          receives_(srq == nullptr ? ReceivePoster(queue_pair_) : ReceivePoster(srq, completions.direct())) {}

    [[nodiscard]] ibv_qp* queue_pair() const { return queue_pair_.handle.get(); }
    void exchange(std::uint32_t length, bool has_atomics);
    void wake(const ibv_comp_channel& channel);

  private:
    [[nodiscard]] Buffers& buffers() const { return *static_cast<Buffers*>(region_.addr); }
    [[nodiscard]] LocalSpan local(const void* address, std::uint32_t length) const {
        return {address, length, region_.lkey};
    }
    [[nodiscard]] RemoteAddress remote(const void* address) const {
        return {reinterpret_cast<std::uintptr_t>(address), region_.rkey};
    }
    void post_receive();
    // Waits for one receive of that length, and for all signalled requests.
    void finish(std::uint32_t length);

    CompletionPoller& completions_;
    const ibv_mr& region_;
    QpWithCaps queue_pair_;
    SendQueue sends_;
    ReceivePoster receives_;
};

void Loop::post_receive() {
    const ReceiveBuffer buffer{kReceiveId, buffers().received.data(), kLongest, region_.lkey};
    if (receives_.post({&buffer, 1}) != 1) throw Error("a receive was refused");
}

void Loop::finish(std::uint32_t length) {
    const Clock::time_point deadline = Clock::now() + kPatience;
    bool has_received = false;
    while (!has_received || sends_.has_signaled_in_flight()) {
        const bool is_late = Clock::now() > deadline;
        Completion completion{};
        if (!completions_.poll(completion)) {
            if (is_late) throw Error("a request did not complete");
            std::this_thread::yield();
        } else if (completion.status != IBV_WC_SUCCESS) {
            throw Error(std::string("a request ended with: ") + ibv_wc_status_str(completion.status));
        } else if (completion.id == kReceiveId) {
            if (completion.bytes != length) throw Error("a receive had the wrong length");
            has_received = true;
        } else {
            sends_.note_completed(completion.id);
            while (sends_.take_completed()) continue;
        }
    }
}

void Loop::exchange(std::uint32_t length, bool has_atomics) {
    Buffers& memory = buffers();
    for (std::uint8_t value = memory.source.back(); std::uint8_t & byte : memory.source) byte = value += 37;
    memory.source.back() ^= 1;  // so that no two rounds have the same bytes
    const std::uint64_t word = memory.word;
    post_receive();

    const LocalSpan source = local(memory.source.data(), length);
    sends_.post_unsignaled_write(source, remote(memory.written.data()));
    sends_.post_unsignaled_send(source);
    WrBatch batch(sends_);
    if (has_atomics) {
        batch.fetch_add(local(&memory.before_add, 8), remote(&memory.word), 2, SendQueue::Signal::kWhenDue);
        batch.compare_swap(local(&memory.before_swap, 8), remote(&memory.word), word + 2, word + 3,
                           SendQueue::Signal::kWhenDue);
    }
    batch.read(local(memory.read.data(), length), remote(memory.source.data()), SendQueue::Signal::kAlways);
    batch.ring_doorbell();
    finish(length);

    for (const Buffers::Buffer* copy : {&memory.received, &memory.written, &memory.read}) {
        if (!std::equal(copy->begin(), copy->begin() + length, memory.source.begin()))
            throw Error("wrong bytes arrived");
    }
    if (has_atomics &&
        (memory.before_add != word || memory.before_swap != word + 2 || memory.word != word + 3))
        throw Error("an atomic operation gave a wrong result");
}

void Loop::wake(const ibv_comp_channel& channel) {
    post_receive();
    completions_.arm(true);
    WrBatch batch(sends_);
    batch.send(local(buffers().source.data(), 1), SendQueue::Solicit::kYes);
    batch.ring_doorbell();
    finish(1);
    pollfd events{channel.fd, POLLIN, 0};
    if (TEMP_FAILURE_RETRY(poll(&events, 1, kPatience.count())) != 1 ||
        !CompletionPoller::take_event(completions_.get()->channel))
        throw Error("a completion raised no event");
}

}  // namespace

void connect_to_itself(ibv_qp* queue_pair, const Loopback& loopback, unsigned access) {
    ibv_qp_attr attributes{};
    attributes.port_num = loopback.address.port_num;
    attributes.pkey_index = loopback.pkey_index;
    attributes.qp_access_flags = access & ~IBV_ACCESS_LOCAL_WRITE;
    attributes.ah_attr = loopback.address;
    attributes.path_mtu = loopback.mtu;
    attributes.dest_qp_num = queue_pair->qp_num;
    attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1;
    attributes.timeout = 14;
    attributes.retry_cnt = attributes.rnr_retry = attributes.min_rnr_timer = 6;
    const auto move = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        check(ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | mask),
              "connecting a queue pair to itself");
    };
    move(IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void test_direct_path(ibv_pd* domain, const Loopback& loopback, bool has_atomics) {
    const unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                            (has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    const auto buffers = std::make_unique<Buffers>();
    const MemoryRegion region(
        checked(ibv_reg_mr(domain, buffers.get(), sizeof(Buffers), access), "pinning memory"));
    const CompletionChannel channel(
        checked(ibv_create_comp_channel(domain->context), "creating a completion channel"));
    CompletionPoller completions(domain->context, {}, DataPath::kDirect, kDepth - 1, channel.get());
    ibv_srq_init_attr shape{};
    shape.attr.max_wr = 3;
    shape.attr.max_sge = 1;
    const SharedReceiveQueue shared(
        checked(ibv_create_srq(domain, &shape), "creating a shared receive queue"));
    QueuePairFactory factory(domain);
    for (ibv_srq* srq : {shared.get(), static_cast<ibv_srq*>(nullptr)}) {
        Loop loop(factory, completions, srq, *region);
        connect_to_itself(loop.queue_pair(), loopback, access);
        for (int pass = 0; pass < 2; ++pass) {
            for (const std::uint32_t length : kLengths) loop.exchange(length, has_atomics);
        }
        loop.wake(*channel);
    }
}

}  // namespace btl_rdma
