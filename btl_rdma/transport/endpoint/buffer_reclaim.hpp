#pragma once

#include <cstdint>
#include <optional>

#include "btl_rdma/transport/endpoint/frag_sender.hpp"

namespace btl_rdma {

// The control frags that give memory back and are still to be sent on the present connection.
class BufferReclaim {
  public:
    [[nodiscard]] bool are_due() const { return must_release_ring_ || flush_to_ask_ || padding_due_ > 0; }

    // The peer has sent a kRevoke.
    void release_ring() { must_release_ring_ = true; }
    // The peer has sent a kFlush, which asks for so many kNothing.
    void pad(std::uint8_t count) { padding_due_ = count; }
    // Has the peer acknowledge what it has, and use up so many receive buffers. False while an earlier flush
    // is going on.
    bool ask_for_flush(const TxWindow& tx, std::uint8_t buffers) {
        if (flush_to_ask_ || tx.acknowledged() < flush_heard_after_) return false;
        flush_to_ask_ = buffers;
        return true;
    }

    void send(FragSender& sender, WrBatch& batch) {
        if (must_release_ring_ && sender.send_copy(batch, FragKind::kReleased, FragClass::kControl)) {
            must_release_ring_ = false;
            sender.tx().give_up_grant();
        }
        if (flush_to_ask_ &&
            sender.send_copy(batch, FragKind::kFlush, FragClass::kUrgent, {{}, {}, *flush_to_ask_})) {
            flush_to_ask_.reset();
            flush_heard_after_ = sender.tx().sent();
        }
        while (padding_due_ > 0 && sender.send_copy(batch, FragKind::kNothing, FragClass::kControl))
            --padding_due_;
    }

  private:
    bool must_release_ring_ = false;
    std::uint8_t padding_due_ = 0;
    std::optional<std::uint8_t> flush_to_ask_;
    std::uint64_t flush_heard_after_ =
        0;  // the peer has had the last flush once it has consumed so many frags
};

}  // namespace btl_rdma
