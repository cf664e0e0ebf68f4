#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "btl_rdma/matching/matcher.hpp"
#include "btl_rdma/matching/outbox.hpp"

namespace btl_rdma::matching {

// The memory of the held messages of all contexts. A sender that adds to it above the limit is throttled: it
// keeps its payloads until they are matched. Its envelopes still come, since any of them may be the one that
// a posted receive waits for.
class HeldStore {
  public:
    // `process` is what Host::find_link calls this process at the other end.
    HeldStore(Outbox& outbox, std::size_t limit, std::uint64_t process)
        : outbox_(outbox), limit_(limit), process_(process) {}

    [[nodiscard]] bool has_room_for(std::size_t body_bytes) const {
        return bytes_ + sizeof(Held) + body_bytes <= limit_;
    }
    [[nodiscard]] bool throttles_any() const { return !throttled_.empty(); }

    [[gnu::always_inline]] Held& make(Kind kind, std::uint64_t key, std::size_t length,
                                      std::size_t body_bytes) {
        Held& held = *new (outbox_.pool().take(sizeof(Held) + body_bytes)) Held;
        held.key = key;
        held.length = length;
        held.body_bytes = static_cast<std::uint32_t>(body_bytes);
        held.kind = kind;
        bytes_ += held.bytes();
        return held;
    }
    [[gnu::always_inline]] void free(Held& held) {
        bytes_ -= held.bytes();
        outbox_.pool().give_back(&held, held.bytes());
        if (throttles_any() && bytes_ <= limit_ / 2) [[unlikely]] {
            release_senders();
        }
    }
    void throttle(Link& link) {
        if (link.throttle_told % 2 != 0) return;
        throttled_.push_back(&link);
        tell(link);
    }

  private:
    void tell(Link& link) {
        outbox_.send_control(link, Kind::kThrottle, {bytes_of(Throttle{process_, ++link.throttle_told})});
    }
    [[gnu::noinline]] void release_senders() {
        for (Link* link : throttled_) tell(*link);
        throttled_.clear();
    }

    Outbox& outbox_;
    std::size_t bytes_ = 0;
    const std::size_t limit_;
    const std::uint64_t process_;
    std::vector<Link*> throttled_;
};

}  // namespace btl_rdma::matching
