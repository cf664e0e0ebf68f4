#include "connect/oob/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma::cpc {
namespace {

AttemptFailed socket_error(const std::string& action, int error_number) {
    return {cause_of(error_number), Error(action, error_number).what()};
}

}  // namespace

UniqueFd open_socket(const sockaddr_storage& address) {
    UniqueFd result(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!result) throw Error("cannot create a socket", errno);
    const int yes = 1;
    setsockopt(result.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    return result;
}

socklen_t length_of(const sockaddr_storage& address) {
    return address.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

Stream::Stream(EventLoop& loop, UniqueFd socket) : loop_(loop), socket_(std::move(socket)) {}

Stream::~Stream() { loop_.unwatch(socket_.get()); }

void Stream::connect(const sockaddr_storage& address, EventLoop::Handler on_connected, OnEnd on_end) {
    if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), length_of(address)) != 0 &&
        errno != EINPROGRESS) {
        throw socket_error("cannot connect", errno);
    }
    loop_.watch(socket_.get(), EventLoop::Readiness::kWritable,
                [this, on_connected = std::move(on_connected), on_end = std::move(on_end)] {
                    int error_number = 0;
                    socklen_t length = sizeof error_number;
                    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error_number, &length);
                    loop_.unwatch(socket_.get());
                    if (error_number != 0) return on_end(socket_error("cannot connect", error_number));
                    on_connected();
                });
}

void Stream::expect(std::size_t count, OnBytes on_bytes, OnEnd on_end) {
    expected_ = count;
    received_ = 0;
    loop_.watch(
        socket_.get(), EventLoop::Readiness::kReadable,
        [this, on_bytes = std::move(on_bytes), on_end = std::move(on_end)] { read(on_bytes, on_end); });
}

void Stream::read(const OnBytes& on_bytes, const OnEnd& on_end) {
    const ssize_t count = recv(socket_.get(), &buffer_.at(received_), buffer_.size() - received_, 0);
    const int error_number = errno;
    if (count < 0 && (error_number == EAGAIN || error_number == EINTR)) return;
    if (count > 0) received_ += count;
    if (count > 0 && received_ < expected_) return;

    loop_.unwatch(socket_.get());
    if (count < 0) return on_end(socket_error("the side channel broke", error_number));
    if (count == 0) return on_end({AttemptError::kDisconnected, "the peer disconnected"});
    if (received_ > expected_)
        return on_end({AttemptError::kDisconnected, "the side channel brought more bytes than are due"});
    const auto copy = buffer_;
    on_bytes(std::span(copy).first(expected_));
}

void Stream::send(std::span<const std::uint8_t> bytes) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count != std::ssize(bytes))
        throw socket_error("cannot write to the side channel", count < 0 ? errno : ENOBUFS);
}

bool Stream::is_scarce() const {
    // The kernel hands out the lowest free descriptor, so this socket's number shows how many are in use.
    rlimit limit{};
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(socket_.get()) >= limit.rlim_cur / 2;
}

}  // namespace btl_rdma::cpc
