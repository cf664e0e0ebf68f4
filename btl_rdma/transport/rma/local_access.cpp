#include "btl_rdma/transport/rma/local_access.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/transport/rma/window_request.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kChunkBytes = 64 * 1024;

// A shortage of descriptors may pass, so an origin is turned away only after some seconds of it.
constexpr std::chrono::milliseconds kRestWithoutDescriptors{100};
constexpr unsigned kRestsBeforeTurningAway = 50;

// Each request is one datagram, and so is its answer: a Refusal, then the data of a get or atomic.
struct RequestHeader {
    std::uint64_t token;
    WindowRequest request;
    std::uint64_t operation;
};

// Anybody can list these names, so they hold only half of the token.
sockaddr_un address_of(std::uint64_t token) {
    sockaddr_un address{AF_UNIX, {}};
    const std::string name = "btl-rdma." + std::to_string(token >> 32 ^ (token & UINT32_MAX));
    std::ranges::copy(name, address.sun_path + 1);
    return address;
}

UniqueFd make_socket(int flags) {
    UniqueFd made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
    if (!made) throw Error("making a socket for this host's windows", errno);
    return made;
}

template <class Call>
bool move_datagram(const Call& call, int socket, std::array<iovec, 2> parts) {
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    ssize_t moved = 0;
    do {
        moved = call(socket, &message, MSG_NOSIGNAL);
    } while (moved < 0 && errno == EINTR);
    return moved == static_cast<ssize_t>(parts[0].iov_len + parts[1].iov_len);
}

}  // namespace

struct LocalAccess::Request {
    RequestHeader header;
    std::array<std::byte, kChunkBytes> data;
};

LocalAccess::LocalAccess(WindowTable& windows, std::uint64_t token, Log& log)
    : windows_(windows),
      token_(token),
      listener_(make_socket(SOCK_NONBLOCK)),
      spare_(make_socket(0)),
      request_(new Request),
      thread_(ServiceThread::create([&log](const char* what) {
          log.warn(std::string("the thread that serves this host's windows failed: ") + what);
          std::abort();
      })) {
    const sockaddr_un address = address_of(token);
    const char* action = "listening for this host's windows";
    check(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
    check(listen(listener_.get(), SOMAXCONN), action);
    watch_listener();
    thread_->start();
}

LocalAccess::~LocalAccess() = default;

void LocalAccess::watch_listener() {
    thread_->watch(listener_.get(), EventLoop::Readiness::kReadable, [this] { accept_origin(); });
}

// The listener stays readable meanwhile, and would keep the thread spinning.
void LocalAccess::wait_for_descriptors() {
    if (++rests_ > kRestsBeforeTurningAway) {
        spare_ = UniqueFd();
        static_cast<void>(UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
        spare_ = UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    }
    thread_->unwatch(listener_.get());
    thread_->after(kRestWithoutDescriptors, [this] { watch_listener(); });
}

void LocalAccess::accept_origin() {
    UniqueFd origin(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!origin && errno != EAGAIN && errno != ECONNABORTED) return wait_for_descriptors();
    rests_ = 0;
    ucred user{};
    socklen_t size = sizeof user;
    const int socket = origin.get();
    if (!origin || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &user, &size) != 0 || user.uid != geteuid())
        return;
    origins_.emplace(socket, std::move(origin));
    thread_->watch(socket, EventLoop::Readiness::kReadable, [this, socket] {
        if (serve(socket)) return;
        thread_->unwatch(socket);
        origins_.erase(socket);
    });
}

bool LocalAccess::serve(int socket) {
    const ssize_t size = recv(socket, request_.get(), sizeof(Request), 0);
    if (size < 0 && errno == EAGAIN) return true;
    const RequestHeader& header = request_->header;
    if (size < static_cast<ssize_t>(sizeof header) || header.token != token_) return false;
    const auto operation = static_cast<WindowOperation>(header.operation);
    if (!is_well_formed(operation, header.request, size - sizeof header, kChunkBytes)) return false;

    const bool is_write = operation == WindowOperation::kWrite;
    const bool is_atomic = !is_write && operation != WindowOperation::kRead;
    const auto data =
        std::span(request_->data).first(is_atomic ? sizeof(std::uint64_t) : +header.request.operand);
    Refusal refusal = btl_rdma::serve(windows_, operation, header.request, data);
    return move_datagram(sendmsg, socket,
                         {iovec{&refusal, 1}, iovec{data.data(), is_write ? 0 : data.size()}});
}

void LocalAccess::connect(PeerName peer, std::uint64_t token) {
    UniqueFd socket = make_socket(0);
    const sockaddr_un address = address_of(token);
    while (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        if (errno != EINTR) throw Error("reaching its windows through a Unix socket", errno);
    }
    const std::lock_guard lock(mutex_);
    sockets_.try_emplace(peer, Socket{std::move(socket), token});
}

bool LocalAccess::is_connected(PeerName peer) {
    const std::lock_guard lock(mutex_);
    return sockets_.contains(peer);
}

void LocalAccess::disconnect(PeerName peer) {
    const std::lock_guard lock(mutex_);
    sockets_.erase(peer);
}

void LocalAccess::carry_out(PeerName peer, const Transfer& transfer) {
    const std::lock_guard lock(mutex_);
    const auto found = sockets_.find(peer);
    if (found == sockets_.end()) throw Error("it has been disconnected");
    const int socket = found->second.socket.get();
    for (std::size_t offset = 0; offset < transfer.length; offset += kChunkBytes) {
        const iovec data{transfer.local + offset, std::min(kChunkBytes, transfer.length - offset)}, none{};
        RequestHeader header{found->second.token, request_for(transfer, offset, data.iov_len),
                             static_cast<std::uint64_t>(operation_of(transfer))};
        const bool is_put = transfer.kind == TransferKind::kPut;
        Refusal refusal = Refusal::kNone;
        if (!move_datagram(sendmsg, socket, {iovec{&header, sizeof header}, is_put ? data : none}) ||
            !move_datagram(recvmsg, socket, {iovec{&refusal, 1}, is_put ? none : data})) {
            throw Error(
                "it closed the Unix socket to its windows. It has ended, or is out of file descriptors; "
                "check ulimit -n");
        }
        if (refusal != Refusal::kNone) throw Error(describe(refusal));
    }
}

}  // namespace btl_rdma
