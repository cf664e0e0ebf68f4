#include "btl_rdma/transport/rma/emulated_rma.hpp"

#include <algorithm>

namespace btl_rdma {

std::size_t EmulatedRma::Reply::body_bytes() const {
    if (operation == WindowOperation::kRead) return request.operand;
    return operation == WindowOperation::kWrite ? 0 : sizeof old_value;
}

Refusal EmulatedRma::fill_reply(const Reply& reply, std::byte* body) {
    if (reply.operation == WindowOperation::kRead)
        return serve(windows_, reply.operation, reply.request, {body, reply.body_bytes()});
    const Le64 old_value = reply.old_value;
    std::memcpy(body, &old_value, reply.body_bytes());
    return reply.refusal;
}

bool EmulatedRma::copy_from_gpu(Bytes& data) {
    if (data.empty()) return true;
    const bool is_copied = !from_gpu_.empty();
    from_gpu_.resize(data.size());
    if (!is_copied && refusal_ == Refusal::kNone)
        refusal_ = windows_.copy(true, from_gpu_.data(), data.data(), data.size());
    data = from_gpu_;
    return refusal_ == Refusal::kNone;
}

bool EmulatedRma::on_request(WindowOperation operation, Bytes body) {
    if (replies_.size() >= kMaxWindowRequestsInFlight) return false;
    Reply reply{operation, Refusal::kNone, 0, read_as<WindowRequest>(body.data())};
    const WindowRequest& request = reply.request;
    const Bytes data = body.subspan(sizeof request);
    if (!is_well_formed(operation, request, data.size(), kServedChunkBytes)) return false;
    if (operation == WindowOperation::kWrite) {
        reply.refusal = windows_.write(request.window, request.address, data);
    } else if (operation != WindowOperation::kRead) {
        reply.refusal =
            serve(windows_, operation, request, std::as_writable_bytes(std::span(&reply.old_value, 1)));
    }
    replies_.push_back(reply);
    return true;
}

bool EmulatedRma::on_reply(Refusal refusal, Bytes body) {
    if (refusal_ == Refusal::kNone) refusal_ = refusal;
    if (refusal_ != Refusal::kNone) return true;
    if (requests_in_flight_ == 0) return false;
    Transfer& transfer = asked_.empty() ? *waiting_.front() : *asked_.front();
    const std::size_t length = chunk_at(transfer, bytes_answered_);
    if (body.size() != (transfer.kind == TransferKind::kPut ? 0 : length)) return false;
    if (transfer.is_atomic()) {
        const std::uint64_t old_value = read_as<Le64>(body.data());
        std::memcpy(transfer.local, &old_value, sizeof old_value);
    } else if (!body.empty()) {
        refusal_ =
            windows_.copy(transfer.is_local_on_gpu(), transfer.local + bytes_answered_, body.data(), length);
        if (refusal_ != Refusal::kNone) return true;
    }
    --requests_in_flight_;
    bytes_answered_ += length;
    if (bytes_answered_ < transfer.length) return true;
    bytes_answered_ = 0;
    finished_.push(*asked_.pop_front());
    return true;
}

void EmulatedRma::fail_all() {
    replies_.clear();
    from_gpu_.clear();
    requests_in_flight_ = 0;
    waiting_.prepend(asked_);
    while (has_requests()) {
        waiting_.front()->failed = true;
        finished_.push(*waiting_.pop_front());
    }
}

}  // namespace btl_rdma
