// A send from GPU memory that cannot be registered is offered in parts, from two staging buffers in turn: the
// next part is copied while the receiver reads the last. The sends of a link use that pair one after another.
#include <algorithm>

#include "btl_rdma/matching/sender.hpp"

namespace btl_rdma::matching {

void Sender::queue_for_staging(Send& send) {
    Link& link = *send.link;
    send.state = Send::State::kAwaitingStaging;
    link.staging.sends.push_back(&send);
    if (link.staging.sends.front() == &send) stage_next(link);
}

// Makes an offer for the first send in line. Those for which it cannot are streamed.
void Sender::stage_next(Link& link) {
    Link::Staging& staging = link.staging;
    for (; !staging.sends.empty(); stream(*staging.sends.pop_front())) {
        for (std::byte*& buffer : staging.buffers) {
            if (buffer == nullptr) buffer = host_.take_staging_buffer();
        }
        if (std::ranges::count(staging.buffers, nullptr) == 0 && offer_staged(*staging.sends.front())) return;
    }
    for (std::byte*& buffer : staging.buffers) {
        if (buffer != nullptr) host_.give_back_staging_buffer(std::exchange(buffer, nullptr));
    }
}

bool Sender::offer_staged(Send& send) {
    Link::Staging& staging = send.link->staging;
    copy_ahead(send);
    std::swap(staging.buffers[0], staging.buffers[1]);
    send.offer = host_.offer(*send.link, {staging.buffers[0], std::exchange(staging.bytes_ahead, 0)});
    if (send.offer.length == 0) return false;
    send_offer(send, staging.buffers[0]);
    send.state = Send::State::kStaged;
    send.offset += send.offer.length;
    return true;
}

void Sender::copy_ahead(Send& send) {
    Link& link = *send.link;
    if (link.staging.bytes_ahead != 0 || send.offset == send.end) return;
    const std::size_t room = std::min(link.most_staged_bytes, send.buffer.size - send.offset);
    const std::size_t packed = send.buffer.packer->pack(send.offset, {link.staging.buffers[1], room});
    if (packed == 0) host_.end_job("Open MPI packed no part of a message. Check its datatype");
    link.staging.bytes_ahead = std::min(packed, send.end - send.offset);
}

// For the send that has the buffers, once its offer has been withdrawn.
void Sender::leave_staging(Link& link) {
    link.staging.sends.pop_front();
    link.staging.bytes_ahead = 0;
    stage_next(link);
}

}  // namespace btl_rdma::matching
