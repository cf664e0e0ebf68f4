#pragma once

#include <algorithm>
#include <bitset>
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
        wants_rails_ = wants_rails_ && primary_ != nullptr;
    }
    // Whether one of them, started or not, serves as that rail.
    [[nodiscard]] bool serves(const Route& route, std::uint16_t slot) const {
        return (primary_ != nullptr && route.bond_member == 0 && primary_->is_on(route)) ||
               std::ranges::any_of(secondaries_,
                                   [&](const RcConnection* each) { return each->key().slot == slot; });
    }

    // A large transfer asks for all rails, for as long as the primary connection lasts. Returns whether that
    // is new.
    bool ask_for_rails() { return !std::exchange(wants_rails_, true); }
    [[nodiscard]] bool wants_rails() const { return wants_rails_; }

    // The pairs of ports whose connections ended without agreement, and have had no new one since.
    void note_missed(const RcConnection& connection) { missed_.set(index_of(connection)); }
    void note_started(const RcConnection& connection) { missed_.reset(index_of(connection)); }
    void forget_missed() { missed_.reset(); }
    [[nodiscard]] bool misses(const Route& route) const {
        return missed_.test(route.local_port * kMaxPorts + route.remote_port);
    }

    // Puts those secondary connections into `room` that can take stripes now, and returns them. One that
    // joins the same ports as the primary connection adds nothing, unless it is for a further member of a
    // bond.
    std::span<Rail* const> usable_secondaries(std::span<Rail*> room) const {
        std::size_t count = 0;
        for (RcConnection* each : secondaries_) {
            const bool is_twin =
                index_of(*each) == index_of(*primary_) && each->key().slot <= kSlotsOfFirstMembers;
            if (count < room.size() && !is_twin && each->can_send()) room[count++] = &each->rail();
        }
        return room.first(count);
    }
    // The same with the primary connection first. There are none unless that can take stripes.
    std::span<Rail*> usable_rails(std::span<Rail*> room) const {
        if (primary_ == nullptr || !primary_->is_started() || !primary_->can_send()) return {};
        room.front() = &primary_->rail();
        return room.first(1 + usable_secondaries(room.subspan(1)).size());
    }

  private:
    static std::size_t index_of(const RcConnection& connection) {
        return connection.port().index * kMaxPorts + connection.ends().remote_port;
    }

    RcConnection* primary_ = nullptr;
    std::vector<RcConnection*> secondaries_;
    std::bitset<kMaxPorts * kMaxPorts> missed_;
    bool wants_rails_ = false;
};

}  // namespace btl_rdma
