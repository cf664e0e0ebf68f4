// Every connector that can serve a port, on whatever devices there are.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/fabric/port_facts.hpp"
#include "connect/dispatch.hpp"
#include "connect/oob/frame.hpp"
#include "connect/oob/stream.hpp"
#include "test/unit/connect_peer.hpp"

namespace btl_rdma::test {
namespace {

using namespace std::chrono_literals;
using Cause = ConnectFailure::Cause;

ConnectSettings only(ConnectorKind kind) {
    ConnectSettings settings;
    settings.cpc_include = to_string(kind);
    return settings;
}

void with_each_connector(const std::function<void(const ConnectSettings&)>& test) {
    const Fabric fabric = discover({});
    int tested = 0;
    for (const ConnectorKind kind : kConnectorKinds) {
        const cpc::Dispatch dispatch(only(kind));
        if (std::ranges::all_of(fabric.ports,
                                [&](const Port& port) { return dispatch.objection(kind, port).has_value(); }))
            continue;
        SCOPED_TRACE(to_string(kind));
        test(only(kind));
        ++tested;
    }
    EXPECT_GT(tested, 0);
}

bool exchange(ConnectPeer& one, ConnectPeer& other) {
    const PeerName other_name = &one == &other ? one.name.loopback_name() : other.name;
    return eventually([&] {
        const bool has_answered = other.has_exchanged(one.name);
        return one.has_exchanged(other_name) && has_answered;
    });
}

TEST(Connectors, JoinCrossedInitiatorsAndTellOfADisconnect) {
    with_each_connector([](const ConnectSettings& settings) {
        ConnectPeer first(0, settings);
        ConnectPeer second(1, settings);
        for (int round = 0; round < 10; ++round) {
            first.connect(second.name, second.modex());
            second.connect(first.name, first.modex());
            ASSERT_TRUE(exchange(first, second));
            const int losses = second.losses;
            first.drop(second.name);
            ASSERT_TRUE(eventually([&] { return second.losses > losses; }));
        }
    });
}

TEST(Connectors, JoinAProcessToItself) {
    with_each_connector([](const ConnectSettings& settings) {
        ConnectPeer peer(0, settings);
        peer.connect(peer.name.loopback_name(), peer.modex());
        EXPECT_TRUE(exchange(peer, peer));
    });
}

TEST(Connectors, GiveTheQueuePairItsSettings) {
    with_each_connector([](ConnectSettings settings) {
        settings.retry_count = 5;
        settings.ack_timeout = 17;
        ConnectPeer peer(0, settings);
        peer.connect(peer.name.loopback_name(), peer.modex());
        ASSERT_TRUE(exchange(peer, peer));
        for (const auto& [key, connection] : peer.on_loop([&] { return peer.connections_by_key; })) {
            ibv_qp_attr is{};
            ibv_qp_init_attr shape{};
            ASSERT_EQ(ibv_query_qp(connection->queue_pair(), &is, ~0, &shape), 0);
            EXPECT_GT(is.max_rd_atomic, 1);
            EXPECT_GT(is.max_dest_rd_atomic, 1);
            if (connection->ends.local_port->kind == PortKind::kIwarp) continue;
            EXPECT_EQ(is.qp_access_flags & ~IBV_ACCESS_LOCAL_WRITE,
                      IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
            EXPECT_EQ(std::vector<int>({is.retry_cnt, is.timeout, is.rnr_retry, is.min_rnr_timer}),
                      std::vector({5, 17, 7, 7}));
        }
    });
}

// The first entry for the port's address. On the simulated RoCE that is of version 1, which the connection
// manager would never take.
int first_gid_index() {
    const Fabric fabric = discover({});
    const Port& port = fabric.ports.front();
    const PortFacts facts = query_ports(*port.device, false).at(port.number - 1);
    return port.kind == PortKind::kRoce
               ? std::ranges::find(facts.gids, port.addresses.front().bytes, &GidEntry::gid)->index
               : 0;
}

TEST(Connectors, UseTheGidIndexThatTheUserChose) {
    with_each_connector([](const ConnectSettings& settings) {
        ConnectPeer peer(0, settings, "host", first_gid_index());
        peer.connect(peer.name.loopback_name(), peer.modex());
        ASSERT_TRUE(exchange(peer, peer));
        for (const auto& [key, connection] : peer.on_loop([&] { return peer.connections_by_key; })) {
            ibv_qp_attr is{};
            ibv_qp_init_attr shape{};
            ASSERT_EQ(ibv_query_qp(connection->queue_pair(), &is, IBV_QP_AV, &shape), 0);
            EXPECT_EQ(is.ah_attr.grh.sgid_index, first_gid_index());
        }
    });
}

TEST(Connectors, RefuseAWrongToken) {
    with_each_connector([](const ConnectSettings& settings) {
        ConnectPeer initiator(0, settings);
        ConnectPeer acceptor(1, settings);
        ModexEntry modex = acceptor.modex();
        modex.token ^= 1;
        initiator.connect(acceptor.name, modex);
        ASSERT_TRUE(eventually([&] { return initiator.has_failed.load(); }));
        EXPECT_EQ(initiator.failure.cause, Cause::kRefused) << initiator.failure.details;
        EXPECT_EQ(acceptor.opened, 0);
    });
}

TEST(Connectors, FindAPeerGone) {
    with_each_connector([](const ConnectSettings& settings) {
        ConnectPeer initiator(0, settings);
        const ModexEntry of_the_departed = ConnectPeer(1, settings).modex();
        initiator.connect({1, 1}, of_the_departed);
        ASSERT_TRUE(eventually([&] { return initiator.has_failed.load(); }));
        EXPECT_EQ(initiator.failure.cause, Cause::kPeerGone) << initiator.failure.details;
    });
}

TEST(Connectors, ListenWithinThePortRange) {
    with_each_connector([](ConnectSettings settings) {
        settings.port_range = "21000-21099";
        const ModexEntry modex = ConnectPeer(0, settings).modex();
        const ListenPorts& listening = modex.listen_ports.front();
        const int port_number = listening.oob ? modex.side_channels.front().port_number
                                              : listening.ibcm_port + listening.rdmacm_ports[0];
        EXPECT_EQ(port_number / 100, 210);
    });
}

UniqueFd connect_to_side_channel(const ModexEntry& modex, const std::vector<std::uint8_t>& bytes) {
    const SideChannel& channel = modex.side_channels.front();
    const sockaddr_storage address = channel.address.to_socket_address(channel.port_number, 0);
    UniqueFd initiator(socket(address.ss_family, SOCK_STREAM, 0));
    EXPECT_EQ(connect(initiator.get(), reinterpret_cast<const sockaddr*>(&address), cpc::length_of(address)),
              0);
    EXPECT_EQ(send(initiator.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    return initiator;
}

bool is_dropped(const UniqueFd& initiator) {
    char byte = 0;
    return eventually([&] {
        const ssize_t count = recv(initiator.get(), &byte, 1, MSG_DONTWAIT);
        return count == 0 || (count < 0 && errno == ECONNRESET);
    });
}

void expect_strays_are_dropped(const ConnectSettings& settings) {
    ConnectPeer initiator(0, settings);
    ConnectPeer acceptor(1, settings);
    const ModexEntry modex = acceptor.modex();
    cpc::Frame frame;
    frame.handshake.token = modex.token;
    frame.handshake.epoch = 1;
    const auto bytes_of = [&](std::size_t size) {
        const cpc::FrameBytes whole = encode(frame);
        std::vector<std::uint8_t> bytes(whole.begin(), whole.end());
        bytes.resize(size);
        return bytes;
    };
    const UniqueFd slow = connect_to_side_channel(modex, bytes_of(10));
    EXPECT_TRUE(is_dropped(connect_to_side_channel(modex, bytes_of(4000))));
    EXPECT_TRUE(is_dropped(connect_to_side_channel(modex, std::vector<std::uint8_t>(cpc::kFrameBytes, 'x'))));
    frame.target_port = kMaxPorts - 1;
    EXPECT_TRUE(is_dropped(connect_to_side_channel(modex, bytes_of(cpc::kFrameBytes))));
    std::vector<UniqueFd> silent(200);
    for (UniqueFd& each : silent) each = connect_to_side_channel(modex, {});
    EXPECT_TRUE(is_dropped(slow));
    EXPECT_EQ(acceptor.opened, 0);

    initiator.connect(acceptor.name, modex);
    EXPECT_TRUE(exchange(initiator, acceptor));
}

void expect_strangers_learn_and_displace_nothing(const ConnectSettings& settings) {
    const ConnectPeer acceptor(1, settings);
    const ModexEntry modex = acceptor.modex();
    const auto answer_to = [](const UniqueFd& caller, const cpc::Frame& request) {
        cpc::FrameBytes bytes = encode(request);
        EXPECT_EQ(send(caller.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
        const bool is_answered =
            recv(caller.get(), bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes);
        return is_answered ? cpc::parse_frame(bytes) : std::nullopt;
    };
    cpc::Frame request, bare_reject;
    request.handshake.token = ~modex.token;
    bare_reject.handshake.kind = cpc::Handshake::Kind::kReject;
    bare_reject.handshake.reason = cpc::Handshake::Reason::kWrongToken;
    EXPECT_EQ(answer_to(connect_to_side_channel(modex, {}), request), bare_reject);

    // A real caller makes its queue pair between connecting and speaking.
    const UniqueFd late = connect_to_side_channel(modex, {});
    std::vector<UniqueFd> idle(300);
    for (UniqueFd& each : idle) each = connect_to_side_channel(modex, {});
    std::this_thread::sleep_for(100ms);
    request.handshake.token = modex.token;
    request.gid = modex.ports.front().gid;
    EXPECT_EQ(answer_to(late, request).value_or(cpc::Frame{}).handshake.token, modex.answer_token);
}

void expect_descriptors_are_spared(const ConnectSettings& settings) {
    ConnectPeer initiator(0, settings);
    ConnectPeer acceptor(1, settings);
    std::vector<UniqueFd> ballast(100);
    for (UniqueFd& each : ballast) each = UniqueFd(dup(STDERR_FILENO));
    rlimit before{};
    getrlimit(RLIMIT_NOFILE, &before);
    const rlimit tight{static_cast<rlim_t>(ballast.back().get()) + 20, before.rlim_max};
    setrlimit(RLIMIT_NOFILE, &tight);
    for (std::uint16_t slot = 0; slot < 38; ++slot) {
        initiator.on_loop([&] {
            const auto modex = std::make_shared<const ModexEntry>(acceptor.modex());
            initiator.connections->connect({acceptor.name, slot}, modex,
                                           initiator.connections->routes(acceptor.name, *modex, true));
        });
        const auto has_started = [&] {
            const auto found = acceptor.connections_by_key.find({initiator.name, slot});
            return found != acceptor.connections_by_key.end() && found->second->is_started;
        };
        if (!eventually([&] { return acceptor.on_loop(has_started); }, 5s)) break;
    }
    setrlimit(RLIMIT_NOFILE, &before);
    EXPECT_EQ(acceptor.opened, 38);
    EXPECT_EQ(acceptor.losses + initiator.losses, 0);
}

TEST(Connectors, AreNotDisturbedByStraysOrAShortageOfDescriptors) {
    with_each_connector([](const ConnectSettings& settings) {
        if (settings.cpc_include == "oob") expect_strays_are_dropped(settings);
        if (settings.cpc_include == "oob") expect_strangers_learn_and_displace_nothing(settings);
        expect_descriptors_are_spared(settings);
    });
}

}  // namespace
}  // namespace btl_rdma::test
