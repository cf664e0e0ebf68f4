// Takes frags apart, trusting nothing in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// As many pieces as Open MPI takes.
constexpr std::size_t kMostPieces = 16;

// Room to put together a message that comes in segments, shared so that an idle peer holds none.
class AssemblyBuffers {
  public:
    struct Buffer {
        std::unique_ptr<Buffer> next;
        std::size_t total = 0;   // of the pieces
        std::size_t filled = 0;  // of `bytes`, which holds the pieces that had to be copied
        std::size_t piece_count = 0;
        bool may_end_piece = false;  // whether the cut after the last segment allows that
        std::array<Bytes, kMostPieces> pieces;
        std::array<std::byte, kMaxMessageBytes> bytes;
    };

    std::unique_ptr<Buffer> take() {
        if (!free_)
            return std::unique_ptr<Buffer>(new Buffer);  // NOLINT(modernize-make-unique): untouched pages
        std::unique_ptr<Buffer> buffer = std::move(free_);
        free_ = std::move(buffer->next);
        buffer->total = buffer->filled = buffer->piece_count = 0;
        --free_count_;
        return buffer;
    }
    void give_back(std::unique_ptr<Buffer> buffer) {
        if (free_count_ == kMostKept) return;
        buffer->next = std::move(free_);
        free_ = std::move(buffer);
        ++free_count_;
    }

  private:
    static constexpr std::size_t kMostKept = 32;

    std::unique_ptr<Buffer> free_;
    std::size_t free_count_ = 0;
};

// Whether the kind is that of a control frag, and can have a body of this size.
constexpr bool is_control(FragKind kind, std::size_t body_bytes) {
    if (kind == FragKind::kGrant) return body_bytes == sizeof(Grant);
    if (kind == FragKind::kWindowRequest) return body_bytes >= kWindowRequestBytes;
    if (kind == FragKind::kWindowReply) return true;
    return kind >= FragKind::kNothing && kind <= FragKind::kWantKeys && body_bytes == 0;
}

// Holds the segments of a message until the last comes, so there is one parser for each sender.
class FragParser {
  public:
    [[nodiscard]] bool is_within_message() const { return partial_ != nullptr; }

    // Calls `on_message(tag, pieces)` for each whole message, or `on_control(kind, tag, body)`, whose body
    // suits its kind. Returns false if the frag is malformed or `on_control` returns false. A segment is
    // copied unless `keep()` promises that this frag stays where it is until its message has been delivered.
    template <class OnMessage, class OnControl, class Keep>
    bool parse(Bytes frag, AssemblyBuffers& buffers, const OnMessage& on_message, const OnControl& on_control,
               const Keep& keep) {
        if (frag.size() < kHeaderBytes) return false;
        const auto header = read_as<FragHeader>(frag.data());
        if (header.length != frag.size()) return false;
        const Bytes body = frag.subspan(kHeaderBytes);
        switch (const FragKind kind = header.plain_kind()) {
            case FragKind::kMessage:
                on_message(header.tag, Pieces(&body, 1));
                return true;
            case FragKind::kBatch:
                return parse_batch(body, on_message);
            case FragKind::kSegment:
                if (!partial_) partial_ = buffers.take();
                return append(body, header.tag == kAlignedCut, keep);
            case FragKind::kLastSegment:
                if (!partial_ || !append(body, true, [] { return true; })) return false;
                on_message(header.tag, Pieces(partial_->pieces.data(), partial_->piece_count));
                buffers.give_back(std::move(partial_));
                return true;
            default:
                return is_control(kind, body.size()) && on_control(kind, header.tag, body);
        }
    }

  private:
    template <class OnMessage>
    static bool parse_batch(Bytes body, const OnMessage& on_message) {
        while (!body.empty()) {
            if (body.size() < sizeof(RecordHeader)) return false;
            const auto record = read_as<RecordHeader>(body.data());
            if (record_bytes(record.length) > body.size()) return false;
            const Bytes message = body.subspan(sizeof record, record.length);
            on_message(record.tag, Pieces(&message, 1));
            body = body.subspan(record_bytes(record.length));
        }
        return true;
    }

    template <class Keep>
    bool append(Bytes segment, bool ends_aligned, const Keep& keep) {
        AssemblyBuffers::Buffer& message = *partial_;
        if (segment.size() > kMaxMessageBytes - message.total) return false;
        message.total += segment.size();
        const bool starts_aligned =
            std::exchange(message.may_end_piece, ends_aligned) || message.piece_count == 0;
        // One piece is left over for whatever is copied after this.
        if (starts_aligned && ends_aligned && message.piece_count + 1 < kMostPieces && keep()) {
            message.pieces[message.piece_count++] = segment;
            return true;
        }
        std::byte* const copy = message.bytes.data() + message.filled;
        std::memcpy(copy, segment.data(), segment.size());
        message.filled += segment.size();
        if (message.piece_count == 0 ||
            std::to_address(message.pieces[message.piece_count - 1].end()) != copy)
            message.pieces[message.piece_count++] = {copy, std::size_t{0}};
        Bytes& last = message.pieces[message.piece_count - 1];
        last = {last.data(), last.size() + segment.size()};
        return true;
    }

    std::unique_ptr<AssemblyBuffers::Buffer> partial_;
};

}  // namespace btl_rdma
