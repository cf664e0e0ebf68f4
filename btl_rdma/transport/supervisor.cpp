#include "btl_rdma/transport/supervisor.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <future>

#include "btl_rdma/verbs/pipe_signal.hpp"

namespace btl_rdma {
namespace {

using namespace std::chrono_literals;

// Connections that break at once are not the link's fault, and trying for ever would be a hang.
constexpr std::uint32_t kLossesBeforeDoubt = 3;
constexpr Clock::duration kRestFromRails = 2s;

std::string time_of_day() {
    const std::time_t now = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %T", localtime_r(&now, &parts))};
}

std::string describe(Channel& channel) {
    const std::string rank = "rank " + std::to_string(channel.peer().name.rank & ~PeerName::kLoopbackBit);
    return channel.contact() ? rank + " on host " + channel.contact()->modex->host : rank;
}

std::string describe(const PortDescription& port) {
    return port.name() + " (" +
           (port.addresses.empty() ? "LID " + std::to_string(port.lid) : port.addresses.front().to_string()) +
           ")";
}

std::string describe_break(const Trouble& trouble, const ContactSheet& contact) {
    const auto route = std::find_if(contact.routes.begin(), contact.routes.end(),
                                    [&](const Route& one) { return one.local_port == trouble.port->index; });
    const std::string other_end =
        route == contact.routes.end() ? "" : " to " + describe(contact.modex->ports.at(route->remote_port));
    return "the connection from " + describe(*trouble.port) + other_end + " broke (" +
           trouble.fault.describe() + "; likely cause: " + trouble.fault.likely_cause() + ")";
}

Clock::duration pause_after(const Trouble& trouble) {
    return trouble.losses < kLossesBeforeDoubt ? 0ms : 1ms * (1U << std::min(trouble.losses, 10U));
}

}  // namespace

Supervisor::Supervisor(Shared& shared)
    : shared_(shared),
      loop_(ServiceThread::create([&shared](const char* what) {
          // Nobody would answer handshakes or notice faults any more.
          shared.runtime.report_failure(std::string("the service thread failed: ") + what,
                                        shared.current_counters());
          std::abort();
      })),
      watchman_(shared, *loop_, [this] { keep_within_budget(); }),
      connections_(std::make_unique<Connections>(shared.fabric, shared.settings.connect, shared.settings.self,
                                                 shared.settings.host, *loop_,
                                                 static_cast<ConnectionOwner&>(*this), shared.runtime)) {
    shared.ask_for_review = [this](Channel& channel) {
        if (!is_stopping_) loop_->post([this, &channel] { review(channel); });
    };
    shared.on_link_lost = [this](Channel& channel, const Port& port, const Fault& fault) {
        on_link_lost(channel, port, fault);
    };
    shared.on_link_started = [this](const Lane& lane) { on_link_started(lane); };
    loop_->start();
}

Supervisor::~Supervisor() {
    shared_.gate.pass([this] { is_stopping_ = true; });
    loop_->stop();
    const PipeSignalShield shield;  // this thread, unlike the service thread, takes signals
    connections_.reset();
}

bool Supervisor::shed_memory(Clock::time_point deadline) {
    const auto promise = std::make_shared<std::promise<bool>>();
    std::future<bool> expects_more = promise->get_future();
    loop_->post([this, promise] {
        const Gate::Visit visit(shared_.gate);
        promise->set_value(shared_.shed_memory());
    });
    return expects_more.wait_until(deadline) == std::future_status::ready && expects_more.get();
}

void Supervisor::trace_later(std::string line) {
    if (!is_stopping_) loop_->post([this, text = std::move(line)] { shared_.runtime.trace(text); });
}

void Supervisor::warn_later(std::string line) {
    if (!is_stopping_) loop_->post([this, text = std::move(line)] { shared_.runtime.warn(text); });
}

Channel& Supervisor::channel_of(const ConnectionKey& key) {
    return shared_.channel_of(shared_.peers.find_or_add(key.peer));
}

std::unique_ptr<Connection> Supervisor::open(const ConnectionKey& key, const ConnectionEnds& ends) {
    const Gate::Visit visit(shared_.gate);
    Channel& channel = channel_of(key);
    // A rail on its own would never be closed.
    if (key.slot != 0 && !channel.is_open())
        throw Error("there is no connection for messages to add a rail to");
    if (key.slot != 0 && Clock::now() < no_rails_until_) throw Error("queue pairs are kept for messages");
    try {
        auto lane = std::make_unique<Lane>(shared_, channel, key, ends);
        watchman_.watch(shared_.adapter_of(*ends.local_port->device));
        if (channel.is_recovering()) watchman_.trim_pools_soon();
        keep_within_budget();
        return lane;
    } catch (const Error&) {
        if (key.slot == 0) make_room_for_connection();
        throw;
    }
}

// A peer that is waiting must not lose to those that are always busy, so then the connections take turns.
void Supervisor::make_room_for_connection() {
    no_rails_until_ = Clock::now() + kRestFromRails;
    shared_.trim_pools();
    if (close_idle(1) > 0) return;
    Channel* oldest = nullptr;
    for (Channel* channel : shared_.connected) {
        if (channel->is_open() && (oldest == nullptr || channel->last_used() < oldest->last_used()))
            oldest = channel;
    }
    if (oldest != nullptr) oldest->ask_to_close();
    watchman_.follow_up();
}

void Supervisor::lost(const ConnectionKey& key, const std::string& reason) {
    const Gate::Visit visit(shared_.gate);
    Channel& channel = channel_of(key);
    trace_later("no connection to " + describe(channel) + " any more: " + reason);
    loop_->post([this, &channel] { review(channel); });
}

void Supervisor::failed(const ConnectionKey& key, const ConnectFailure& failure) {
    const Gate::Visit visit(shared_.gate);
    Channel& channel = channel_of(key);
    channel.on_connect_failed(key.slot == 0);
    if (key.slot != 0) return trace_later("a rail to " + describe(channel) + " failed: " + failure.details);
    // The launcher reports a process that died; only what was meant for it makes that our business.
    const bool is_gone = failure.cause == ConnectFailure::Cause::kPeerGone;
    if (is_gone && !channel.has_undelivered_work()) return;
    const Trouble& trouble = channel.trouble();
    const std::string reason = trouble.port == nullptr
                                   ? failure.details
                                   : describe_break(trouble, *channel.contact()) +
                                         ", and no new one could be made: " + failure.details;
    // Nothing is reported at the end, where peers vanish as a matter of course. One that is still there may
    // be waiting for these messages.
    if (shared_.is_finishing && !is_gone && channel.has_undelivered_work())
        warn_later("ending although " + describe(channel) +
                   " has not confirmed its last messages: " + reason);
    channel.condemn(reason);
}

void Supervisor::review(Channel& channel) {
    std::optional<std::string> condemnation;
    Channel::Wishes wishes;
    {
        const Gate::Visit visit(shared_.gate);
        if (is_stopping_) return;
        condemnation = channel.condemnation();
        wishes = channel.take_wishes();
    }
    for (const auto& [key, id] : wishes.drops) connections_->drop(key, id);
    if (condemnation) return give_up(channel, *condemnation);
    if (wishes.no_rails) abandon_rails(channel);
    if (wishes.connection) reconnect(channel);
    if (wishes.rails) connect_rails(channel);
}

// Only this thread changes a channel's trouble and lanes, and its contact sheet never changes once set.
void Supervisor::reconnect(Channel& channel) {
    const Trouble& trouble = channel.trouble();
    const ContactSheet& contact = *channel.contact();
    const bool is_hopeless =
        trouble.fault.blames_memory() || trouble.latest - trouble.since > shared_.settings.connect.timeout;
    if (trouble.losses > kLossesBeforeDoubt && is_hopeless) {
        return give_up(channel, describe_break(trouble, contact) + ", and so did every new one");
    }
    if (const Clock::duration wait = trouble.latest + pause_after(trouble) - Clock::now(); wait > 0ms) {
        loop_->after(wait, [this, &channel] { review(channel); });
        return;
    }
    const auto doubt = [&](const Route& route) {
        const Port& port = shared_.fabric.ports.at(route.local_port);
        return watchman_.is_down(port) ? 2 : &port == trouble.port && trouble.fault.blames_link() ? 1 : 0;
    };
    std::vector<Route> routes = contact.routes;
    std::stable_sort(routes.begin(), routes.end(),
                     [&](const Route& a, const Route& b) { return doubt(a) < doubt(b); });
    connections_->connect({channel.peer().name, 0}, contact.modex, std::move(routes));
}

void Supervisor::connect_rails(Channel& channel) {
    if (channel.message_lane() == nullptr) return;
    const ContactSheet& contact = *channel.contact();
    const ConnectionEnds taken = channel.message_lane()->ends();
    const PeerName name = channel.peer().name;
    for (const Route& route : contact.routes) {
        if (!route.is_rail ||
            (route.local_port == taken.local_port->index && route.remote_port == taken.remote_port)) {
            continue;
        }
        connections_->connect({name, connections_->slot_of(name, route)}, contact.modex, {route});
    }
}

void Supervisor::abandon_rails(Channel& channel) {
    const PeerName name = channel.peer().name;
    for (const Route& route : channel.contact()->routes) {
        if (route.is_rail) connections_->abandon({name, connections_->slot_of(name, route)});
    }
}

void Supervisor::keep_within_budget() {
    const std::size_t limit = shared_.settings.max_connections;
    if (limit != 0 && shared_.lane_count > limit) close_idle(shared_.lane_count - limit);
}

// If nothing is idle, nothing closes: going over the limit is better than waiting for ever.
std::size_t Supervisor::close_idle(std::size_t lanes_wanted) {
    std::size_t closing = 0;
    std::vector<Channel*> idle;
    for (Channel* channel : shared_.connected) {
        if (channel->is_closing()) closing += channel->lane_count();
        if (channel->can_close()) idle.push_back(channel);
    }
    while (closing < lanes_wanted && !idle.empty()) {
        const auto oldest = std::min_element(
            idle.begin(), idle.end(),
            [](const Channel* a, const Channel* b) { return a->last_used() < b->last_used(); });
        closing += (*oldest)->lane_count();
        (*oldest)->ask_to_close();
        idle.erase(oldest);
    }
    watchman_.follow_up();
    return closing;
}

// From outside a visit, since the report is written before the application learns of the failure.
void Supervisor::give_up(Channel& channel, const std::string& reason) {
    std::string message;
    bool is_reported = false;
    {
        const Gate::Visit visit(shared_.gate);
        message = "giving up on " + describe(channel) + ": " + reason;
        is_reported = !shared_.is_finishing && !std::exchange(has_reported_failure_, true);
    }
    is_reported ? shared_.runtime.report_failure(message, shared_.current_counters())
                : shared_.runtime.trace(message);
    {
        const Gate::Visit visit(shared_.gate);
        channel.fail_work();
    }
    connections_->abandon({channel.peer().name, 0});
    loop_->post([this, &channel] { review(channel); });
}

void Supervisor::on_link_lost(Channel& channel, const Port& port, const Fault& fault) {
    if (is_stopping_ || shared_.is_finishing || std::exchange(is_reported_lost_.at(port.index), true)) return;
    warn_later(time_of_day() + ": rail " + describe(port) + " to " + describe(channel) + " was lost (" +
               fault.describe() + "); recovering");
}

void Supervisor::on_link_started(const Lane& lane) {
    trace_later("connected to rank " + std::to_string(lane.key().peer.rank & ~PeerName::kLoopbackBit) +
                " over " + lane.port().name() + " by " + lane.ends().connector);
    if (std::exchange(is_reported_lost_.at(lane.port().index), false)) {
        warn_later(time_of_day() + ": rail " + describe(lane.port()) + " is back");
    }
    // After the channel has posted what it can.
    loop_->post([this] {
        const Gate::Visit visit(shared_.gate);
        keep_within_budget();
        watchman_.follow_up();
    });
}

}  // namespace btl_rdma
