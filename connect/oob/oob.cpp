#include "connect/oob/oob.hpp"

#include <netinet/in.h>

#include <map>
#include <random>

#include "btl_rdma/base/unique_fd.hpp"
#include "connect/oob/oob_call.hpp"
#include "connect/oob/side_addresses.hpp"
#include "connect/port_range.hpp"

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;

// Callers that have not yet said who they are. A real one does so at once, and tries again if it is dropped.
constexpr std::size_t kMostVisitors = 128;
constexpr Clock::duration kLongestVisit = 5s;
// Fewer than kMostVisitors, so that each is read before the next can push it out.
constexpr int kAcceptsPerTurn = 16;
constexpr Clock::duration kRestWithoutDescriptors = 100ms;

std::uint16_t listen_at(const UniqueFd& socket, sockaddr_storage address) {
    const int yes = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    socklen_t length = length_of(address);
    check(bind(socket.get(), reinterpret_cast<sockaddr*>(&address), length), "cannot bind the address");
    check(listen(socket.get(), SOMAXCONN), "cannot listen");
    check(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length),
          "cannot learn the listener's port");
    return ntohs(reinterpret_cast<sockaddr_in&>(address).sin_port);  // at the same place for IPv6
}

class OobConnector final : public Connector {
  public:
    explicit OobConnector(const Surroundings& surroundings)
        : surroundings_(surroundings),
          interfaces_(list_interfaces()),
          sequences_(std::random_device()()),
          rest_(surroundings.loop) {}
    ~OobConnector() override { stop_listening(); }

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kOob; }

    void listen(const Port& port, ModexEntry& modex) override {
        if (listeners_.empty()) open_listeners(modex);
        modex.listen_ports[port.index].oob = true;
    }

    void stop_listening() override {
        rest_.cancel();
        unwatch_listeners();
        listeners_.clear();
        visitors_.clear();
    }

    [[nodiscard]] std::vector<Path> ways(const Route& route, const ModexEntry& peer) override {
        std::vector<Path> found;
        const ModexEntry& own = surroundings_.modex;
        if (!own.listen_ports[route.local_port].oob || !peer.listen_ports[route.remote_port].oob)
            return found;
        for (const std::uint8_t channel :
             rank_side_channels(interfaces_, peer.side_channels, peer.host == own.host)) {
            found.push_back({this, route, channel, !route.is_rail || !found.empty()});
        }
        return found;
    }

    [[nodiscard]] std::string describe(const Path& way, const ModexEntry& peer) const override {
        const SideChannel& channel = peer.side_channels[way.side_channel];
        return "side channel " + channel.address.to_string() + " port " + std::to_string(channel.service);
    }

    std::unique_ptr<Call> dial(const Path& way, const ModexEntry& peer) override {
        const SideChannel& channel = peer.side_channels[way.side_channel];
        const sockaddr_storage address = channel.address.to_socket_address(channel.service, link_scope_);
        std::unique_ptr<OobCall> call = make_call(way.route, address);
        call->dial(address, way.route, peer.ports[way.route.remote_port]);
        return call;
    }

    std::unique_ptr<Call> probe(const Path& way, const ModexEntry& peer) override {
        const sockaddr_storage address =
            peer.side_channels[way.side_channel].address.to_socket_address(0, link_scope_);
        std::unique_ptr<OobCall> call = make_call(way.route, address);
        call->probe(address);
        return call;
    }

  private:
    struct Visitor {
        explicit Visitor(EventLoop& loop) : timer(loop) {}

        std::unique_ptr<Stream> stream;
        std::unique_ptr<sa::PathLookup> lookup;
        Timer timer;
    };

    std::unique_ptr<OobCall> make_call(const Route& route, const sockaddr_storage& address) {
        return std::make_unique<OobCall>(surroundings_, surroundings_.fabric.ports[route.local_port],
                                         route.local_address, sequences_(),
                                         std::make_unique<Stream>(surroundings_.loop, open_socket(address)));
    }

    void open_listeners(ModexEntry& modex) {
        const PortRange range(surroundings_.settings.port_range);
        std::string failure = "the host has no IP address";
        for (const SideAddress& side :
             choose_side_addresses(interfaces_, surroundings_.settings.oob_if_include)) {
            try {
                const std::uint16_t service = range.claim([&](std::uint16_t wanted) {
                    const sockaddr_storage address =
                        side.address.to_socket_address(wanted, side.interface_index);
                    UniqueFd socket = open_socket(address);
                    const std::uint16_t taken = listen_at(socket, address);
                    listeners_.push_back(std::move(socket));
                    return taken;
                });
                if (modex.side_channels.empty()) link_scope_ = side.interface_index;
                modex.side_channels.push_back({side.address, service});
            } catch (const Error& error) {
                failure = side.address.to_string() + ": " + error.what();
                surroundings_.log.explain("oob does not listen on " + failure);
            }
        }
        if (listeners_.empty()) throw Error(failure);
        watch_listeners();
    }

    void watch_listeners() {
        for (const UniqueFd& listener : listeners_) {
            surroundings_.loop.watch(listener.get(), EventLoop::Readiness::kReadable,
                                     [this, number = listener.get()] { admit(number); });
        }
    }
    void unwatch_listeners() {
        for (const UniqueFd& listener : listeners_) surroundings_.loop.unwatch(listener.get());
    }

    void admit(int listener) {
        for (int count = 0; count < kAcceptsPerTurn; ++count) {
            UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
            if (!socket) {
                if (errno == EAGAIN || errno == ECONNABORTED) return;
                // The listener stays readable, and would keep the thread spinning.
                unwatch_listeners();
                return rest_.set(kRestWithoutDescriptors, [this] { watch_listeners(); });
            }
            if (visitors_.size() == kMostVisitors)
                turn_away(visitors_.begin()->first, "too many are waiting");
            const std::uint64_t number = ++last_visitor_;
            Visitor& visitor = visitors_.try_emplace(number, surroundings_.loop).first->second;
            visitor.timer.set(kLongestVisit, [this, number] { turn_away(number, "it is too slow"); });
            visitor.stream = std::make_unique<Stream>(surroundings_.loop, std::move(socket));
            visitor.stream->expect(
                kFrameBytes, [this, number](auto bytes) { on_frame(number, bytes); },
                [this, number](const CallError& error) { turn_away(number, error.what()); });
        }
    }

    void turn_away(std::uint64_t number, const std::string& reason) {
        surroundings_.log.trace("dropped a caller on the side channel: " + reason);
        visitors_.erase(number);
    }

    void on_frame(std::uint64_t number, std::span<const std::uint8_t> bytes) {
        const std::optional<Frame> frame = parse_frame(bytes);
        const ModexEntry& own = surroundings_.modex;
        if (!frame) return turn_away(number, "its request is malformed");
        // A stranger gets its reject from the state machine, whatever port it names.
        const bool is_stranger = frame->handshake.token != own.token;
        if (is_stranger) return hand_over(number, first_served_port(), 0, *frame, std::nullopt);
        if (frame->target_port >= own.ports.size() || !own.listen_ports[frame->target_port].oob)
            return turn_away(number, "it names no port of ours");

        const Port& port = surroundings_.fabric.ports[frame->target_port];
        const bool is_infiniband = port.kind == PortKind::kInfiniBand;
        if (!is_infiniband && frame->target_address >= port.addresses.size())
            return turn_away(number, "it names no address of ours");
        if (!is_infiniband || in_same_subnet(port.gid, frame->gid))
            return hand_over(number, port, frame->target_address, *frame, std::nullopt);
        visitors_.at(number).lookup =
            std::make_unique<sa::PathLookup>(surroundings_.paths.of(port), frame->gid,
                                             [this, number, &port, request = *frame](const auto& path) {
                                                 hand_over(number, port, 0, request, path);
                                             });
    }

    [[nodiscard]] const Port& first_served_port() const {
        std::size_t index = 0;
        while (!surroundings_.modex.listen_ports.at(index).oob) ++index;
        return surroundings_.fabric.ports[index];
    }

    void hand_over(std::uint64_t number, const Port& port, std::uint8_t address, const Frame& request,
                   const std::optional<sa::PathRecord>& path) {
        auto call = std::make_unique<OobCall>(surroundings_, port, address, sequences_(),
                                              std::move(visitors_.at(number).stream));
        visitors_.erase(number);
        call->take(request, path);
        surroundings_.events.on_request(std::move(call), request.handshake);
    }

    const Surroundings& surroundings_;
    const std::vector<NetworkInterface> interfaces_;
    unsigned link_scope_ = 0;  // the interface through which link-local addresses are called
    std::minstd_rand sequences_;
    std::vector<UniqueFd> listeners_;
    Timer rest_;
    std::uint64_t last_visitor_ = 0;
    std::map<std::uint64_t, Visitor> visitors_;  // oldest first
};

}  // namespace

void try_oob(const ConnectSettings& settings) {
    if (choose_side_addresses(list_interfaces(), settings.oob_if_include).empty())
        throw Error("the host has no IP address");
}

std::unique_ptr<Connector> make_oob(const Surroundings& surroundings) {
    return std::make_unique<OobConnector>(surroundings);
}

}  // namespace btl_rdma::cpc
