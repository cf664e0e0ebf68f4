#include "test/sim/core/mailbox.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

// Raw system calls are used throughout: a thread must not be cancelled while it holds the lock.
namespace btl_rdma::sim {
namespace {

std::array<char, kPathBytes> bell_path(uint32_t number) {
    std::array<char, kPathBytes> path{};
    snprintf(path.data(), path.size(), "%s/bell-%u", fabric().directory, number);
    return path;
}

int open_bell(uint32_t number, int flags) {
    return static_cast<int>(
        syscall(SYS_openat, AT_FDCWD, bell_path(number).data(), O_RDWR | O_CLOEXEC | flags));
}

bool is_mine(const Mailbox& mailbox) { return mailbox.owner->pid == getpid(); }

// The pipe holds one byte exactly while there are letters, or once it has been hung up.
void silence_if_empty(const Mailbox& mailbox) {
    if (mailbox.letters.size() != 0 || mailbox.closed || !is_mine(mailbox)) return;
    const int fd = open_bell(mailbox.number, O_NONBLOCK);
    char byte = 0;
    syscall(SYS_read, fd < 0 ? mailbox.fd : fd, &byte, 1);
    syscall(SYS_close, fd);
}

}  // namespace

int create_bell(uint32_t number) {
    return mkfifo(bell_path(number).data(), 0600) == 0 ? open_bell(number, 0) : -1;
}

void ring_bell(uint32_t number) {
    const int fd = open_bell(number, O_NONBLOCK);
    if (fd < 0) die("cannot signal an event: %m");
    syscall(SYS_write, fd, "!", 1);
    syscall(SYS_close, fd);
}

Mailbox* open_mailbox(Kind kind, void* handle) {
    auto& mailbox = make_object<Mailbox>(kind, handle);
    mailbox.fd = create_bell(mailbox.number);
    if (mailbox.fd >= 0) return &mailbox;
    discard(mailbox);
    return nullptr;
}

void close_mailbox(Mailbox& mailbox) {
    while (Letter* letter = mailbox.letters.pop()) release(letter);
    if (is_mine(mailbox)) syscall(SYS_close, mailbox.fd);
    unlink(bell_path(mailbox.number).data());
    discard(mailbox);
}

void hang_up(Mailbox& mailbox) {
    mailbox.closed = true;
    if (mailbox.letters.size() == 0) ring_bell(mailbox.number);
}

void send_letter(Mailbox& mailbox, Letter& letter) {
    mailbox.letters.push(&letter);
    if (mailbox.letters.size() == 1) ring_bell(mailbox.number);
}

Letter& send_letter(Mailbox& mailbox, Object* subject, int type, int value, size_t body_bytes) {
    Letter& letter = *make<Letter>(body_bytes);
    letter.subject = subject;
    letter.type = type;
    letter.value = value;
    letter.length = body_bytes;
    memset(letter.body(), 0, body_bytes);
    send_letter(mailbox, letter);
    return letter;
}

Letter* take_letter(Mailbox& mailbox) {
    Letter* letter = mailbox.letters.pop();
    if (letter) silence_if_empty(mailbox);
    return letter;
}

Queue<Letter> withdraw_letters(Mailbox& mailbox, const Object& subject) {
    const auto taken =
        mailbox.letters.extract([&](const Letter& letter) { return letter.subject == &subject; });
    if (taken.size() != 0) silence_if_empty(mailbox);
    return taken;
}

bool await_letter(const Mailbox& mailbox) {
    const int flags = fcntl(mailbox.fd, F_GETFL);
    if (flags < 0) return false;
    if (mailbox.closed || (flags & O_NONBLOCK)) {
        errno = mailbox.closed ? EIO : EAGAIN;
        return false;
    }
    pollfd bell{mailbox.fd, POLLIN, 0};
    return poll(&bell, 1, -1) >= 0 || errno == EINTR;
}

}  // namespace btl_rdma::sim
