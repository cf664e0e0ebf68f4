// Takes frags apart, trusting nothing in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// Room to put together a message that comes in segments, shared so that an idle peer holds none.
class AssemblyBuffers {
  public:
    struct Buffer {
        std::unique_ptr<Buffer> next;
        std::size_t filled = 0;
        std::array<std::byte, kMaxMessageBytes> bytes;
    };

    std::unique_ptr<Buffer> take() {
        if (!free_)
            return std::unique_ptr<Buffer>(new Buffer);  // NOLINT(modernize-make-unique): untouched pages
        std::unique_ptr<Buffer> buffer = std::move(free_);
        free_ = std::move(buffer->next);
        buffer->filled = 0;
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
    return kind >= FragKind::kNothing && kind <= FragKind::kFlush && body_bytes == 0;
}

// Holds the segments of a message until the last comes, so there is one parser for each sender.
class FragParser {
  public:
    // Calls `on_message(tag, bytes)` for each whole message, or `on_control(kind, tag, body)`, whose body
    // suits its kind. Returns false if the frag is malformed or `on_control` returns false.
    template <class OnMessage, class OnControl>
    bool parse(Bytes frag, AssemblyBuffers& buffers, const OnMessage& on_message,
               const OnControl& on_control) {
        if (frag.size() < kHeaderBytes) return false;
        const auto header = read_as<FragHeader>(frag.data());
        if (header.length != frag.size()) return false;
        const Bytes body = frag.subspan(kHeaderBytes);
        switch (const FragKind kind = header.plain_kind()) {
            case FragKind::kMessage:
                on_message(header.tag, body);
                return true;
            case FragKind::kBatch:
                return parse_batch(body, on_message);
            case FragKind::kSegment:
                return append(body, buffers);
            case FragKind::kLastSegment:
                if (!partial_ || !append(body, buffers)) return false;
                on_message(header.tag, Bytes(partial_->bytes.data(), partial_->filled));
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
            on_message(record.tag, body.subspan(sizeof record, record.length));
            body = body.subspan(record_bytes(record.length));
        }
        return true;
    }

    bool append(Bytes segment, AssemblyBuffers& buffers) {
        if (!partial_) partial_ = buffers.take();
        if (segment.size() > kMaxMessageBytes - partial_->filled) return false;
        std::memcpy(partial_->bytes.data() + partial_->filled, segment.data(), segment.size());
        partial_->filled += segment.size();
        return true;
    }

    std::unique_ptr<AssemblyBuffers::Buffer> partial_;
};

}  // namespace btl_rdma
