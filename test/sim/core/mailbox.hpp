// Events that any process can send and their owner can sleep on. A named pipe is the bell.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

constexpr uint32_t kSupervisorBell = 0;

int create_bell(uint32_t number);
void ring_bell(uint32_t number);

// Null, with errno set, when no descriptor is to be had.
Mailbox* open_mailbox(Kind kind, void* handle);
void close_mailbox(Mailbox& mailbox);
// From now on the descriptor is always readable, and a read that finds no letter gives EIO.
void hang_up(Mailbox& mailbox);

void send_letter(Mailbox& mailbox, Letter& letter);
Letter& send_letter(Mailbox& mailbox, Object* subject, int type, int value = 0, size_t body_bytes = 0);

// Only the owner takes letters out.
Letter* take_letter(Mailbox& mailbox);
Queue<Letter> withdraw_letters(Mailbox& mailbox, const Object& subject);

// Sleeps as a read of the descriptor would; false, with errno set, if that would fail. Needs no lock.
bool await_letter(const Mailbox& mailbox);

// Hands the next letter to `read`, under the lock, and returns 0; or returns -1. Called without the lock.
template <class Reader>
int receive_letter(Mailbox& mailbox, Reader read) {
    do {
        const Guard guard;
        if (Letter* letter = take_letter(mailbox)) {
            if (letter->subject) ++letter->subject->unacked;
            read(*letter);
            release(letter);
            return 0;
        }
    } while (await_letter(mailbox));
    return -1;
}

}  // namespace btl_rdma::sim
