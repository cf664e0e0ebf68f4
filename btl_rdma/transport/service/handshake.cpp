#include "btl_rdma/transport/service/handshake.hpp"

#include <bit>

namespace btl_rdma {

PrivateData prepare_private_data(const ServiceGuard& /*proof*/, RcConnection& connection) {
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    const RemoteAddress slot = connection.credit_slot_address();
    if (!connection.is_primary())
        return std::bit_cast<PrivateData>(
            SecondaryPrivateData{endpoint.state().epoch().value_or(0), slot.address, slot.rkey, {}});
    connection.post_base_receives();
    const RxWindow::Resync resync = endpoint.rx().resync(connection.base_credits());
    return std::bit_cast<PrivateData>(PrimaryPrivateData{resync.received, slot.address, slot.rkey,
                                                         static_cast<std::uint8_t>(resync.credits),
                                                         resync.is_paused, connection.connection_tag()});
}

bool apply_private_data(const ServiceGuard& /*proof*/, RcConnection& connection, const PrivateData& data) {
    Endpoint& endpoint = Endpoint::of(connection.endpoint());
    if (connection.ends().remote_device >= kMaxDevices || connection.is_stopped()) return false;
    if (connection.is_primary()) {
        const auto peer = std::bit_cast<PrimaryPrivateData>(data);
        connection.set_peer_credit_slot({peer.credit_slot_address, peer.credit_slot_rkey});
        return endpoint.tx().resync(peer);
    }
    const auto peer = std::bit_cast<SecondaryPrivateData>(data);
    connection.set_peer_credit_slot({peer.credit_slot_address, peer.credit_slot_rkey});
    return endpoint.state().accepts_secondary(peer.epoch);
}

}  // namespace btl_rdma
