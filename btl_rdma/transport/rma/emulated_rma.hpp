// Accesses to a window that its owner's processor makes: emulated atomics, and the puts and gets that no
// device can do to its memory. Requests and replies are numbered frags, so each happens exactly once.
#pragma once

#include <cstdint>
#include <vector>

#include "btl_rdma/transport/flow/deferred_queue.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/rma/window_request.hpp"

namespace btl_rdma {

// Both sides of these accesses, for one peer. It says what to send, and its owner sends it.
class EmulatedRma {
  public:
    EmulatedRma(WindowTable& windows, DeferredQueue<Transfer>& finished)
        : windows_(windows), finished_(finished) {}

    [[nodiscard]] bool has_replies() const { return !replies_.empty(); }
    [[nodiscard]] bool has_requests() const { return !waiting_.empty(); }
    [[nodiscard]] bool is_idle() const { return !has_replies() && !has_requests() && asked_.empty(); }
    // Once the peer has refused an access, nothing more completes until `fail_all`.
    [[nodiscard]] Refusal refusal() const { return refusal_; }

    void enqueue(Transfer& transfer) { waiting_.push_back(&transfer); }

    // Calls `send(body)` for each kWindowRequest that may leave, until that returns false.
    template <class Send>
    void send_requests(const Send& send) {
        for (; has_requests() && requests_in_flight_ < kMaxWindowRequestsInFlight; ++requests_in_flight_) {
            Transfer& transfer = *waiting_.front();
            const std::size_t length = chunk_at(transfer, transfer.bytes_posted);
            const WindowRequest request = request_for(transfer, transfer.bytes_posted, length);
            Bytes data(transfer.local + transfer.bytes_posted,
                       transfer.kind == TransferKind::kPut ? length : 0);
            if (transfer.is_local_on_gpu() && !copy_from_gpu(data)) return;
            if (!send(Message{bytes_of(request), data, static_cast<std::uint8_t>(operation_of(transfer))}))
                return;
            from_gpu_.clear();
            transfer.bytes_posted += length;
            if (transfer.bytes_posted == transfer.length) asked_.push_back(waiting_.pop_front());
        }
    }
    // Calls `send(body_bytes, fill)` for each kWindowReply, until that returns false. If the frag can leave,
    // `send` calls `fill(body)`, which returns the tag.
    template <class Send>
    void send_replies(const Send& send) {
        auto reply = replies_.begin();
        const auto fill = [&](std::byte* body) {
            return static_cast<std::uint8_t>(fill_reply(*reply, body));
        };
        while (reply != replies_.end() && send(reply->body_bytes(), fill)) ++reply;
        replies_.erase(replies_.begin(), reply);
    }

    // Both return false for a frag that no peer can mean.
    bool on_request(WindowOperation operation, Bytes body);
    bool on_reply(Refusal refusal, Bytes body);
    void fail_all();

  private:
    // A read is made only as its reply leaves, so that waiting replies hold no data.
    struct Reply {
        WindowOperation operation;
        Refusal refusal;
        std::uint64_t old_value;
        WindowRequest request;

        [[nodiscard]] std::size_t body_bytes() const;
    };

    static std::size_t chunk_at(const Transfer& transfer, std::size_t offset) {
        return std::min(kServedChunkBytes, transfer.length - offset);
    }
    // Points `data` at a copy in host memory, which lasts until it has been sent. False, with `refusal` set,
    // if the GPU's runtime fails.
    bool copy_from_gpu(Bytes& data);
    Refusal fill_reply(const Reply& reply, std::byte* body);

    WindowTable& windows_;
    DeferredQueue<Transfer>& finished_;
    Fifo<Transfer> waiting_;  // the first may have been asked for in part
    Fifo<Transfer> asked_;
    std::uint32_t requests_in_flight_ = 0;
    Refusal refusal_ = Refusal::kNone;
    std::size_t bytes_answered_ = 0;  // of the oldest transfer
    std::vector<Reply> replies_;
    std::vector<std::byte> from_gpu_;
};

}  // namespace btl_rdma
