// A non-blocking TCP connection that carries short messages of known length.
#pragma once

#include <functional>
#include <span>

#include "btl_rdma/base/unique_fd.hpp"
#include "connect/connector.hpp"
#include "connect/oob/frame.hpp"

namespace btl_rdma::cpc {

// A non-blocking TCP socket of the address's family. Throws Error.
UniqueFd open_socket(const sockaddr_storage& address);
socklen_t length_of(const sockaddr_storage& address);

// Any handler may destroy the stream.
class Stream {
  public:
    using OnBytes = std::function<void(std::span<const std::uint8_t>)>;
    using OnEnd = std::function<void(const AttemptFailed&)>;

    Stream(EventLoop& loop, UniqueFd socket);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    // Throws AttemptFailed.
    void connect(const sockaddr_storage& address, EventLoop::Handler on_connected, OnEnd on_end);
    // Waits for exactly `count` bytes, at most kFrameBytes; any more end the stream. With a count of 0 it
    // waits only for the stream's end.
    void expect(std::size_t count, OnBytes on_bytes, OnEnd on_end);
    // Sends all bytes at once, since the socket's buffer always has room for a whole handshake. Throws
    // AttemptFailed.
    void send(std::span<const std::uint8_t> bytes);

    // Whether the process has used up half of its descriptors.
    [[nodiscard]] bool is_scarce() const;

  private:
    void read(const OnBytes& on_bytes, const OnEnd& on_end);

    EventLoop& loop_;
    UniqueFd socket_;
    std::array<std::uint8_t, kFrameBytes + 1> buffer_{};
    std::size_t expected_ = 0;
    std::size_t received_ = 0;
};

}  // namespace btl_rdma::cpc
