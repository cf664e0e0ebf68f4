#include "btl_rdma/transport/local_access.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "btl_rdma/transport/emulated_atomics.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kChunkBytes = 64 * 1024;

// Each request is one datagram, and so is its answer: a byte that says yes, then the data of a get or atomic.
struct Order {
    std::uint64_t token;
    std::uint64_t length;
    AtomicRequest place;
    std::uint64_t kind;
};

// Anybody can list these names, so they hold only half of the token.
sockaddr_un address_of(std::uint64_t token) {
    sockaddr_un address{AF_UNIX, {}};
    const std::string name = "btl-rdma." + std::to_string(token >> 32 ^ (token & UINT32_MAX));
    std::ranges::copy(name, address.sun_path + 1);
    return address;
}

Descriptor make_socket(int flags) {
    Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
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
    Order order;
    std::array<std::byte, kChunkBytes> data;
};

LocalAccess::LocalAccess(Memory& memory, std::uint64_t token)
    : memory_(memory),
      token_(token),
      listener_(make_socket(SOCK_NONBLOCK)),
      request_(new Request),
      thread_(ServiceThread::create([](const char* /*what*/) { std::terminate(); })) {
    const sockaddr_un address = address_of(token);
    const char* action = "listening for this host's windows";
    check(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
    check(listen(listener_.get(), SOMAXCONN), action);
    thread_->watch(listener_.get(), EventLoop::Readiness::kReadable, [this] { accept_caller(); });
    thread_->start();
}

LocalAccess::~LocalAccess() = default;

void LocalAccess::accept_caller() {
    Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    ucred user{};
    socklen_t size = sizeof user;
    const int socket = caller.get();
    if (!caller || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &user, &size) != 0 || user.uid != geteuid())
        return;
    callers_.emplace(socket, std::move(caller));
    thread_->watch(socket, EventLoop::Readiness::kReadable, [this, socket] {
        if (serve(socket)) return;
        thread_->unwatch(socket);
        callers_.erase(socket);
    });
}

bool LocalAccess::serve(int socket) {
    const ssize_t size = recv(socket, request_.get(), sizeof(Request), 0);
    if (size < 0 && errno == EAGAIN) return true;
    const Order& order = request_->order;
    if (size < static_cast<ssize_t>(sizeof order) || order.token != token_ || order.length > kChunkBytes)
        return false;
    const Transfer transfer{.kind = static_cast<TransferKind>(order.kind)};
    const AtomicRequest& place = order.place;
    const bool is_put = transfer.kind == TransferKind::kPut;
    if (static_cast<std::size_t>(size) != sizeof order + (is_put ? order.length : 0)) return false;

    std::uint64_t old_value = 0;
    const bool is_word = order.length == sizeof old_value && place.address % sizeof old_value == 0;
    bool is_allowed =
        (is_word || !transfer.is_atomic()) && memory_.allows_atomic(place.address, place.keys, order.length);
    iovec data{reinterpret_cast<void*>(std::uint64_t{place.address}),
               is_allowed && !is_put ? order.length : 0};
    if (is_allowed && is_put) {
        std::memcpy(data.iov_base, request_->data.data(), order.length);
    } else if (is_allowed && transfer.is_atomic()) {
        old_value = apply_atomic(atomic_kind_of(transfer), place.address, place.operand, place.expected);
        data.iov_base = &old_value;
    }
    return move_datagram(sendmsg, socket, {iovec{&is_allowed, 1}, data});
}

void LocalAccess::connect(const Peer& peer, std::uint64_t token) {
    Descriptor socket = make_socket(0);
    const sockaddr_un address = address_of(token);
    while (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        if (errno != EINTR) throw Error("reaching its windows through a Unix socket", errno);
    }
    const std::lock_guard lock(mutex_);
    lines_.try_emplace(&peer, Line{std::move(socket), token});
}

bool LocalAccess::is_connected(const Peer& peer) {
    const std::lock_guard lock(mutex_);
    return lines_.contains(&peer);
}

void LocalAccess::disconnect(const Peer& peer) {
    const std::lock_guard lock(mutex_);
    lines_.erase(&peer);
}

bool LocalAccess::carry_out(const Peer& peer, const Transfer& transfer) {
    const std::lock_guard lock(mutex_);
    const auto line = lines_.find(&peer);
    if (line == lines_.end()) return false;
    const int socket = line->second.socket.get();
    for (std::size_t offset = 0; offset < transfer.length; offset += kChunkBytes) {
        Order order{line->second.token,
                    std::min(kChunkBytes, transfer.length - offset),
                    {transfer.remote + offset, transfer.operand, transfer.expected, transfer.remote_keys},
                    static_cast<std::uint64_t>(transfer.kind)};
        const iovec data{transfer.local + offset, order.length}, none{};
        const bool is_put = transfer.kind == TransferKind::kPut;
        bool is_allowed = false;
        if (!move_datagram(sendmsg, socket, {iovec{&order, sizeof order}, is_put ? data : none}) ||
            !move_datagram(recvmsg, socket, {iovec{&is_allowed, 1}, is_put ? none : data}) || !is_allowed) {
            return false;
        }
    }
    return true;
}

}  // namespace btl_rdma
