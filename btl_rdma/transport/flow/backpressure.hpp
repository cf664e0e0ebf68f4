#pragma once

#include <cstdint>

namespace btl_rdma {

// Whether a peer may send messages to this process, and what it has been told.
//
// Withholding credits would not do: they ride on every frag, a handshake renews them, and the peer needs
// them for its accesses to windows, which must go on while this process is outside MPI. So the peer is told
// to pause its messages. It gets no credit before it has heard that: the pause is the next frag, and no
// acknowledgement that could overtake it is written until the pause has been acknowledged.
class Backpressure {
  public:
    void pause() { is_wanted_ = true; }
    void resume() { is_wanted_ = false; }

    [[nodiscard]] bool is_wanted() const { return is_wanted_; }
    [[nodiscard]] bool has_news() const { return is_wanted_ != is_told_; }
    [[nodiscard]] bool must_pause_first() const { return is_wanted_ && !is_told_; }
    // `acknowledged` is how many of this process's frags the peer has consumed.
    [[nodiscard]] bool withholds_credit(std::uint64_t acknowledged) const {
        return is_wanted_ && (!is_told_ || acknowledged < heard_after_);
    }

    // The peer knows once it has consumed so many frags; 0 if a handshake tells it.
    void note_told(std::uint64_t frags) {
        is_told_ = is_wanted_;
        heard_after_ = frags;
    }

  private:
    bool is_wanted_ = false;
    bool is_told_ = false;
    std::uint64_t heard_after_ = 0;
};

}  // namespace btl_rdma
