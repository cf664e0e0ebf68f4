#include "tools/check/links.hpp"

#include <set>
#include <thread>

#include "tools/check/link_meter.hpp"
#include "tools/check/parcel.hpp"
#include "tools/check/port_watch.hpp"
#include "tools/check/progress.hpp"
#include "tools/check/rounds.hpp"

namespace btl_rdma::tools {
namespace {

using namespace std::chrono_literals;

// Better figures raise the median, which can make further links suspect. This ends that.
constexpr int kMostPassesOfSecondLooks = 10;
// Lets a burst of other load pass.
constexpr Clock::duration kPauseBeforeSecondLooks = 300ms;
// Keeps hosts that have nothing to measure from spinning through a long run.
constexpr Clock::duration kShortestRound = 100ms;

using LinkMap = std::map<std::pair<End, End>, Link>;

// Every rank takes each step. Rank 0 decides what comes next, and a rank that is no member only keeps step.
class LinkCheck {
  public:
    LinkCheck(Launch& launch, LocalNode& node, const LinkPlan& plan)
        : launch_(launch), node_(node), plan_(plan), progress_(launch.rank() == 0) {
        if (node.self()) watch_.emplace(node.port_records());
        exchange_targets();
    }

    Observations run() && {
        const Schedule schedule = plan_rounds(node_.members().size(), plan_.has_all_pairs);
        const OwnMeetings own = own_meetings(schedule.meetings);
        for (std::uint32_t round = 0; round < schedule.rounds; ++round) {
            progress_.show("checking " + std::to_string(node_.members().size()) + " hosts: round " +
                           std::to_string(round + 1) + " of " + std::to_string(schedule.rounds));
            take_round(own, round);
        }
        if (plan_.duration != 0s) keep_testing(own, schedule.rounds);
        gather();
        for (int pass = 0; pass < kMostPassesOfSecondLooks && look_again(); ++pass) gather();
        seen_.length = std::chrono::ceil<std::chrono::seconds>(Clock::now() - start_);
        return std::move(seen_);
    }

  private:
    using OwnMeetings = std::map<std::uint32_t, Meeting>;  // by round

    void exchange_targets() {
        std::vector<Target> own;
        std::size_t most_ports = 0;
        for (const Member& member : node_.members()) {
            const std::size_t ports = member.modex ? member.modex->ports.size() : 0;
            most_ports = std::max(most_ports, ports);
            for (std::size_t port = 0; member.rank == launch_.rank() && port < ports; ++port) {
                const Region& region = regions_.emplace_back(make_meter_region(node_.port(port)));
                own.push_back({region.address(), region.remote_key()});
            }
        }
        // That is longer than the slowest round of ranks that are alive.
        launch_.set_patience(30s + node_.settings().timeout * static_cast<int>(1 + 5 * most_ports));
        launch_.share(pack(own));
        if (!node_.self()) return;
        for (const Member& member : node_.members())
            targets_.push_back(unpack<Target>(launch_.fetch(member.rank)));
    }

    // Every rank gets the values of rank 0.
    template <class T>
    std::vector<T> announce(const std::vector<T>& values) {
        launch_.share(launch_.rank() == 0 ? pack(values) : "");
        return unpack<T>(launch_.fetch(0));
    }

    [[nodiscard]] OwnMeetings own_meetings(const std::vector<Meeting>& meetings) const {
        OwnMeetings own;
        for (const Meeting& meeting : meetings) {
            if (meeting.from == node_.self()) own.emplace(meeting.round, meeting);
        }
        return own;
    }

    void take_round(const OwnMeetings& own, std::uint32_t round) {
        if (watch_ && watch_->update()) node_.refresh_ports();
        if (const auto found = own.find(round); found != own.end()) meet(found->second);
        launch_.barrier();
    }

    // PMIx keeps all that was ever shared, so rank 0 does not announce each round, but as many as should fill
    // half of the time that is left.
    void keep_testing(const OwnMeetings& own, std::uint32_t rounds) {
        const Clock::time_point end = start_ + plan_.duration;
        for (std::int64_t done = rounds;;) {
            const Clock::time_point now = Clock::now();
            const Clock::duration usual = std::max<Clock::duration>((now - start_) / done, kShortestRound);
            const std::int64_t batch =
                announce<std::int64_t>({now < end ? 1 + (end - now) / usual / 2 : 0}).at(0);
            if (batch == 0) return;
            for (const std::int64_t last = done + batch; done < last; ++done) {
                const Clock::time_point began = Clock::now();
                if (began >= end) {
                    launch_.barrier();
                    continue;
                }
                progress_.show("testing for another " + std::to_string((end - began) / 1s) + " s", 30s);
                take_round(own, done % rounds);
                std::this_thread::sleep_until(began + kShortestRound);
            }
        }
    }

    // False if no link needed it.
    bool look_again() {
        const std::vector<Meeting> meetings =
            announce(plan_second_looks(seen_, grade_links(seen_, plan_.least_megabytes_per_second)));
        if (meetings.empty()) return false;
        const OwnMeetings own = own_meetings(meetings);
        const std::uint32_t rounds = 1 + std::ranges::max(meetings, {}, &Meeting::round).round;
        is_second_look_ = true;
        std::this_thread::sleep_for(kPauseBeforeSecondLooks);
        for (std::uint32_t round = 0; round < rounds; ++round) {
            progress_.show("measuring suspect links again: round " + std::to_string(round + 1) + " of " +
                           std::to_string(rounds));
            take_round(own, round);
        }
        return true;
    }

    Link& link_to_note(End from, End to) {
        Link& link = own_links_[{from, to}];
        link.from = from;
        link.to = to;
        if (is_second_look_) ++link.second_looks;
        changed_.insert(&link);
        return link;
    }

    void meet(const Meeting& meeting) {
        const Member& peer = node_.members()[meeting.to];
        std::vector<Route> rails = node_.rails_to(peer);
        if (rails.empty())
            link_to_note({meeting.from}, {meeting.to})
                .note_failure("no port of one has a route to a port of the other");
        std::erase_if(rails, [&](const Route& rail) { return (meeting.ports >> rail.local_port & 1) == 0; });
        for (const Route& rail : rails) node_.connect(peer, 1 + rail.local_port, rail);
        const Clock::time_point began = Clock::now();
        for (const Route& rail : rails) {
            Link& link = link_to_note({meeting.from, rail.local_port}, {meeting.to, rail.remote_port});
            try {
                const std::shared_ptr<CheckQp> qp = node_.await(peer, 1 + rail.local_port, began);
                link.note_success(measure_speed(*qp, regions_.at(rail.local_port),
                                                targets_.at(meeting.to).at(rail.remote_port),
                                                node_.settings().timeout));
            } catch (const WrongData& error) {
                link.note_failure(error.what(), true);
            } catch (const Error& error) {
                link.note_failure(error.what());
            }
            node_.disconnect(peer, 1 + rail.local_port);
        }
    }

    // Brings rank 0's observations up to date.
    void gather() {
        Parcel own;
        if (watch_) own.ports = watch_->ports();
        for (const Link* link : std::exchange(changed_, {})) own.links.push_back(*link);
        launch_.share(own.pack());
        if (launch_.rank() != 0) return;
        seen_ = {};
        for (const Member& member : node_.members()) {
            Parcel parcel = Parcel::unpack(launch_.fetch(member.rank));
            seen_.hosts.push_back({member.host, std::move(parcel.ports)});
            for (const Link& link : parcel.links) all_links_[{link.from, link.to}] = link;
        }
        for (const auto& [ends, link] : all_links_) seen_.links.push_back(link);
        std::ranges::stable_sort(seen_.links, {},
                                 [](const Link& link) { return std::pair(link.from.host, link.to.host); });
    }

    Launch& launch_;
    LocalNode& node_;
    LinkPlan plan_;
    Progress progress_;
    Clock::time_point start_ = Clock::now();
    std::optional<PortWatch> watch_;
    std::vector<Region> regions_;
    std::vector<std::vector<Target>> targets_;  // of each member
    bool is_second_look_ = false;
    LinkMap own_links_;
    std::set<const Link*> changed_;  // since they were last gathered
    LinkMap all_links_;              // these two only at rank 0
    Observations seen_;
};

}  // namespace

Observations observe_links(Launch& launch, LocalNode& node, const LinkPlan& plan) {
    Observations seen = LinkCheck(launch, node, plan).run();
    // Rank 0 now prints, which takes as long as its reader likes.
    launch.set_patience(std::nullopt);
    return seen;
}

}  // namespace btl_rdma::tools
