#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "btl_rdma/transport/endpoint/rc_connection.hpp"

namespace btl_rdma {

// The connections of one endpoint, from the start of their handshakes until they have been stopped. It does
// not own them.
class ConnectionSet {
  public:
    // Null if there is none.
    [[nodiscard]] RcConnection* primary() const { return primary_; }
    [[nodiscard]] std::span<RcConnection* const> secondaries() const { return secondaries_; }
    [[nodiscard]] std::size_t size() const { return secondaries_.size() + (primary_ != nullptr ? 1 : 0); }

    void add(RcConnection& connection) {
        if (connection.is_primary()) {
            primary_ = &connection;
        } else {
            secondaries_.push_back(&connection);
        }
    }
    void remove(RcConnection& connection) {
        if (&connection == primary_) primary_ = nullptr;
        std::erase(secondaries_, &connection);
        forget_secondary_request();
    }

    // Secondary connections are asked for once, and again after any connection has been lost or refused.
    // `request_secondaries` returns whether the request is new.
    bool request_secondaries() {
        if (request_ != Request::kNone) return false;
        request_ = Request::kDue;
        return true;
    }
    bool take_secondary_request() {
        if (request_ != Request::kDue) return false;
        request_ = Request::kMade;
        return true;
    }
    void forget_secondary_request() { request_ = Request::kNone; }

    // Puts those secondary connections into `room` that can take stripes now, and returns them. One that
    // joins the same ports as the primary connection adds nothing.
    std::span<Rail* const> usable_secondaries(std::span<Rail*> room) const {
        std::size_t count = 0;
        for (RcConnection* each : secondaries_) {
            const bool is_twin = &each->port() == &primary_->port() &&
                                 each->ends().remote_port == primary_->ends().remote_port;
            if (count < room.size() && !is_twin && each->can_send()) room[count++] = &each->rail();
        }
        return room.first(count);
    }

  private:
    enum class Request : std::uint8_t { kNone, kDue, kMade };

    RcConnection* primary_ = nullptr;
    std::vector<RcConnection*> secondaries_;
    Request request_ = Request::kNone;
};

}  // namespace btl_rdma
