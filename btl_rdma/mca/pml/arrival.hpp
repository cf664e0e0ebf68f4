// Gives the engine a message that has arrived on an application thread, by whichever route.
#pragma once

#include "btl_rdma/mca/pml/request.hpp"

namespace btl_rdma::pml {

// For a kEager message. The caller is Exclusive. False has no effect, and `take_message` must follow.
template <Threading Mode>
[[gnu::always_inline]] inline bool take_eager(const std::byte* envelope, Bytes payload) {
    return engine().on_eager<Mode>(
        read_as<matching::Envelope>(envelope), payload,
        [](matching::Receive & receive) __attribute__((always_inline)) {
            Request& request = Request::of(receive);
            request.note_message();
            request.complete<Mode>();
        });
}

[[gnu::noinline]] inline void take_message(std::uint8_t tag, Pieces message) noexcept {
    const EngineCall call;
    engine().on_message(static_cast<matching::Kind>(tag), message);
}

}  // namespace btl_rdma::pml
