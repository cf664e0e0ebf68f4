// A TCP connection between rank 0 and a neighbour, on which each sleeps until it is its turn. So neither
// polls inside MPI, however late the other is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bench/programs/grid/cell.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma::bench {

enum class Cue : std::uint8_t {
    kSent,     // a message has left for you
    kMissing,  // yours has not come, so it is your turn to send it or to let your stack do so
};

class CueLine {
  public:
    explicit CueLine(UniqueFd socket);
    static CueLine call(const std::string& address, int port);

    void give(Cue cue) const;
    [[nodiscard]] Cue take() const;

    void announce(const Cell& cell) const;
    // Nothing once rank 0 has hung up.
    [[nodiscard]] std::optional<Cell> next_cell() const;

  private:
    UniqueFd socket_;
};

class CueListener {
  public:
    explicit CueListener(const std::string& address);

    [[nodiscard]] int port() const;
    [[nodiscard]] CueLine answer() const;

  private:
    UniqueFd socket_;
};

}  // namespace btl_rdma::bench
