#include "bench/programs/grid/cue_line.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {
namespace {

sockaddr_in socket_address(const std::string& address, int port) {
    sockaddr_in result{};
    result.sin_family = AF_INET;
    result.sin_port = htons(port);
    require(inet_pton(AF_INET, address.c_str(), &result.sin_addr) == 1, "that is no IPv4 address");
    return result;
}

UniqueFd new_socket() {
    UniqueFd result(socket(AF_INET, SOCK_STREAM, 0));
    require(result.get() >= 0, "cannot make a socket");
    return result;
}

template <class Value>
void write_value(const UniqueFd& socket, const Value& value) {
    const auto sent = TEMP_FAILURE_RETRY(send(socket.get(), &value, sizeof value, MSG_NOSIGNAL));
    require(std::cmp_equal(sent, sizeof value), "cannot give a cue");
}

template <class Value>
bool read_value(const UniqueFd& socket, Value& value) {
    const auto received = TEMP_FAILURE_RETRY(recv(socket.get(), &value, sizeof value, MSG_WAITALL));
    return std::cmp_equal(received, sizeof value);
}

}  // namespace

CueLine::CueLine(UniqueFd socket) : socket_(std::move(socket)) {
    const int on = 1;
    require(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "cannot reach a rank");
}

CueLine CueLine::call(const std::string& address, int port) {
    UniqueFd socket = new_socket();
    const sockaddr_in leader = socket_address(address, port);
    require(connect(socket.get(), reinterpret_cast<const sockaddr*>(&leader), sizeof leader) == 0,
            "cannot reach rank 0");
    return CueLine(std::move(socket));
}

void CueLine::give(Cue cue) const { write_value(socket_, cue); }

Cue CueLine::take() const {
    Cue cue = Cue::kSent;
    require(read_value(socket_, cue), "a rank left in the middle of a cell");
    return cue;
}

void CueLine::announce(const Cell& cell) const { write_value(socket_, cell); }

std::optional<Cell> CueLine::next_cell() const {
    Cell cell;
    return read_value(socket_, cell) ? std::optional(cell) : std::nullopt;
}

CueListener::CueListener(const std::string& address) : socket_(new_socket()) {
    const sockaddr_in own = socket_address(address, 0);
    require(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0 &&
                listen(socket_.get(), 1) == 0,
            "cannot listen at that address");
}

int CueListener::port() const {
    sockaddr_in own{};
    socklen_t length = sizeof own;
    require(getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&own), &length) == 0, "there is no port");
    return ntohs(own.sin_port);
}

CueLine CueListener::answer() const {
    return CueLine(UniqueFd(static_cast<int>(TEMP_FAILURE_RETRY(accept(socket_.get(), nullptr, nullptr)))));
}

}  // namespace btl_rdma::bench
