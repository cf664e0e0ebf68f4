#include "connect/oob/oob.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <map>

#include "btl_rdma/base/unique_fd.hpp"
#include "connect/oob/oob_attempt.hpp"
#include "connect/oob/side_addresses.hpp"
#include "connect/port_range.hpp"

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;

// The kernel keeps a connection to itself until its first bytes come, or for this long. A real peer's request
// is then read at once, however late it is, and only strangers are left to push each other out.
constexpr int kSecondsInKernel = 30;
// Limits on accepted sockets that have not yet brought a request.
constexpr std::size_t kMostIncoming = 128;
constexpr Clock::duration kLongestWaitForRequest = 5s;
// This is less than kMostIncoming, so that each socket is read before later ones can push it out.
constexpr int kAcceptsPerTurn = 16;
constexpr Clock::duration kPauseWithoutDescriptors = 100ms;

std::uint16_t listen_at(const UniqueFd& socket, sockaddr_storage address) {
    const int yes = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    setsockopt(socket.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsInKernel, sizeof kSecondsInKernel);
    socklen_t length = length_of(address);
    check(bind(socket.get(), reinterpret_cast<sockaddr*>(&address), length), "cannot bind the address");
    check(listen(socket.get(), SOMAXCONN), "cannot listen");
    check(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length),
          "cannot learn the listener's port");
    return ntohs(reinterpret_cast<sockaddr_in&>(address).sin_port);  // sin6_port lies at the same offset
}

bool listens(const ListenPorts& port) { return port.oob || port.oob_repairs; }

class OobConnector final : public Connector {
  public:
    explicit OobConnector(const CpcContext& context)
        : context_(context), interfaces_(list_interfaces()), accept_pause_(context.loop) {}
    ~OobConnector() override { stop_listening(); }

    [[nodiscard]] ConnectorKind kind() const override { return ConnectorKind::kOob; }

    void listen(const Port& port, ModexEntry& modex) override {
        if (listeners_.empty()) open_listeners(modex);
        modex.listen_ports[port.index].oob = true;
    }

    void stop_listening() override {
        accept_pause_.cancel();
        unwatch_listeners();
        listeners_.clear();
        incoming_.clear();
    }

    [[nodiscard]] std::vector<Path> paths(const Route& route, const ModexEntry& peer) override {
        std::vector<Path> found;
        const ModexEntry& own = context_.modex;
        const ListenPorts& here = own.listen_ports[route.local_port];
        const ListenPorts& there = peer.listen_ports[route.remote_port];
        if (!listens(here) || !listens(there)) return found;
        for (const std::uint8_t channel :
             rank_side_channels(interfaces_, peer.side_channels, peer.host == own.host)) {
            found.push_back(
                {this, route, channel, !route.is_rail || !found.empty(), !here.oob || !there.oob});
        }
        return found;
    }

    [[nodiscard]] std::string describe(const Path& path, const ModexEntry& peer) const override {
        const SideChannel& channel = peer.side_channels[path.side_channel];
        return "side channel " + channel.address.to_string() + " port " + std::to_string(channel.port_number);
    }

    std::unique_ptr<Attempt> resolve(const Path& path, const ModexEntry& peer) override {
        const SideChannel& channel = peer.side_channels[path.side_channel];
        const sockaddr_storage address = channel.address.to_socket_address(channel.port_number, link_scope_);
        std::unique_ptr<OobAttempt> attempt = make_attempt(path.route, address);
        attempt->resolve(address, path.route, context_.destination_of(path.route, peer));
        return attempt;
    }

    std::unique_ptr<Attempt> probe_host(const Path& path, const ModexEntry& peer) override {
        const sockaddr_storage address =
            peer.side_channels[path.side_channel].address.to_socket_address(0, link_scope_);
        std::unique_ptr<OobAttempt> attempt = make_attempt(path.route, address);
        attempt->probe(address);
        return attempt;
    }

  private:
    // An accepted socket whose request has not yet been handed to the state machine.
    struct Incoming {
        explicit Incoming(EventLoop& loop) : timer(loop) {}

        std::unique_ptr<Stream> stream;
        std::unique_ptr<sa::PathLookup> lookup;
        Timer timer;
    };

    std::unique_ptr<OobAttempt> make_attempt(const Route& route, const sockaddr_storage& address) {
        return std::make_unique<OobAttempt>(context_, context_.local_port_of(route), route.local_address,
                                            std::make_unique<Stream>(context_.loop, open_socket(address)));
    }

    void open_listeners(ModexEntry& modex) {
        const PortRange range(context_.settings.port_range);
        std::string failure = "the host has no IP address";
        for (const SideAddress& side : choose_side_addresses(interfaces_, context_.settings.oob_if_include)) {
            try {
                const std::uint16_t port_number = range.claim([&](std::uint16_t wanted) {
                    const sockaddr_storage address =
                        side.address.to_socket_address(wanted, side.interface_index);
                    UniqueFd socket = open_socket(address);
                    const std::uint16_t taken = listen_at(socket, address);
                    listeners_.push_back(std::move(socket));
                    return taken;
                });
                if (modex.side_channels.empty()) link_scope_ = side.interface_index;
                modex.side_channels.push_back({side.address, port_number});
            } catch (const Error& error) {
                failure = side.address.to_string() + ": " + error.what();
                context_.log.explain("oob does not listen on " + failure);
            }
        }
        if (listeners_.empty()) throw Error(failure);
        watch_listeners();
    }

    void watch_listeners() {
        for (const UniqueFd& listener : listeners_) {
            context_.loop.watch(listener.get(), EventLoop::Readiness::kReadable,
                                [this, number = listener.get()] { accept_sockets(number); });
        }
    }
    void unwatch_listeners() {
        for (const UniqueFd& listener : listeners_) context_.loop.unwatch(listener.get());
    }

    void accept_sockets(int listener) {
        for (int count = 0; count < kAcceptsPerTurn; ++count) {
            UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
            if (!socket) {
                if (errno == EAGAIN || errno == ECONNABORTED) return;
                // The process is out of descriptors. The listener stays readable, and would keep the thread
                // spinning.
                unwatch_listeners();
                return accept_pause_.set(kPauseWithoutDescriptors, [this] { watch_listeners(); });
            }
            if (incoming_.size() >= kMostIncoming) drop_oldest_silent();
            const std::uint64_t number = ++last_incoming_;
            Incoming& incoming = incoming_.try_emplace(number, context_.loop).first->second;
            incoming.timer.set(kLongestWaitForRequest,
                               [this, number] { drop_incoming(number, "it is too slow"); });
            incoming.stream = std::make_unique<Stream>(context_.loop, std::move(socket));
            incoming.stream->expect(
                kFrameBytes, [this, number](auto bytes) { on_frame(number, bytes); },
                [this, number](const AttemptFailed& error) { drop_incoming(number, error.what()); });
        }
    }

    void drop_incoming(std::uint64_t number, const std::string& reason) {
        context_.log.trace("dropped a connection on the side channel: " + reason);
        incoming_.erase(number);
    }

    void drop_oldest_silent() {
        const auto oldest =
            std::ranges::find_if(incoming_, [](const auto& entry) { return !entry.second.lookup; });
        if (oldest != incoming_.end()) drop_incoming(oldest->first, "too many are waiting");
    }

    void on_frame(std::uint64_t number, std::span<const std::uint8_t> bytes) {
        const std::optional<Frame> frame = parse_frame(bytes);
        const ModexEntry& own = context_.modex;
        if (!frame) return drop_incoming(number, "its request is malformed");
        // A request with the wrong token gets its reject from the state machine, whatever port it names.
        const bool has_wrong_token = frame->handshake.token != own.token;
        if (has_wrong_token) return hand_over(number, first_served_port(), 0, *frame, std::nullopt);
        if (frame->target_port >= own.ports.size() || !listens(own.listen_ports[frame->target_port]))
            return drop_incoming(number, "it names no port of ours");

        const Port& port = context_.ports.at(frame->target_port);
        const bool is_infiniband = port.kind == PortKind::kInfiniBand;
        if (!is_infiniband && frame->target_address >= port.addresses.size())
            return drop_incoming(number, "it names no address of ours");
        if (!is_infiniband || !port.is_up || in_same_subnet(port.gid, frame->gid))
            return hand_over(number, port, frame->target_address, *frame, std::nullopt);
        incoming_.at(number).lookup = std::make_unique<sa::PathLookup>(
            context_.path_caches.of(port), frame->gid, sa::Need::kEssential,
            [this, number, &port, request = *frame](const sa::PathResult& result) {
                hand_over(number, port, 0, request, result.record);
            });
    }

    [[nodiscard]] const Port& first_served_port() const {
        std::size_t index = 0;
        while (!listens(context_.modex.listen_ports.at(index))) ++index;
        return context_.ports.at(index);
    }

    void hand_over(std::uint64_t number, const Port& port, std::uint8_t address, const Frame& request,
                   const std::optional<sa::PathRecord>& record) {
        auto attempt =
            std::make_unique<OobAttempt>(context_, port, address, std::move(incoming_.at(number).stream));
        incoming_.erase(number);
        attempt->take(request, record);
        context_.events.on_request(std::move(attempt), request.handshake);
    }

    const CpcContext& context_;
    const std::vector<NetworkInterface> interfaces_;
    unsigned link_scope_ = 0;  // the interface through which link-local addresses are reached
    std::vector<UniqueFd> listeners_;
    Timer accept_pause_;
    std::uint64_t last_incoming_ = 0;
    std::map<std::uint64_t, Incoming> incoming_;  // oldest first
};

}  // namespace

void try_oob(const ConnectSettings& settings) {
    if (choose_side_addresses(list_interfaces(), settings.oob_if_include).empty())
        throw Error("the host has no IP address");
}

std::unique_ptr<Connector> make_oob(const CpcContext& context) {
    return std::make_unique<OobConnector>(context);
}

}  // namespace btl_rdma::cpc
