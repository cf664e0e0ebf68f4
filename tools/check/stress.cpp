#include "tools/check/stress.hpp"

#include <algorithm>
#include <deque>
#include <thread>

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "tools/check/pattern.hpp"
#include "tools/check/progress.hpp"
#include "tools/common/command_line.hpp"

namespace btl_rdma::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::string_view, 4> kOperationNames{"send", "read", "write", "write-imm"};

struct Terms {
    Route route;                                                          // as the first of the pair sees it
    std::array<std::array<std::uint32_t, 2>, kMaxPorts> scatter_entries;  // for sends, and for reads
};

struct FlowOffer {
    Destination destination;
    FlowTarget target;
};

struct SideResult {
    FlowCounts counts;
    double seconds = 0;
    Route route;
    bool is_refused = false;
    std::array<char, 600> failure{};

    [[nodiscard]] bool has_failed() const { return failure.front() != '\0'; }
};

// One end of a pair. All ranks take each step together; after a failure the rest do nothing.
class Side {
  public:
    Side(Launch& launch, LocalNode& node, StressOptions options)
        : launch_(launch), node_(node), options_(std::move(options)) {
        const std::size_t self = node.self().value_or(SIZE_MAX);
        if ((self ^ 1) < node.members().size()) peer_ = &node.members()[self ^ 1];
        is_first_ = self % 2 == 0;
    }

    SideResult run() {
        result_.is_refused = true;
        together([this] { return offer_terms(); });
        together([this] { return agree(); });
        result_.is_refused = result_.has_failed();
        together([this] { return make_flows(); });
        together([this] { return prepare_flows(); });
        together([this] { return drive(); });
        is_over_ = true;
        threads_.clear();
        for (const Flow& flow : flows_) result_.counts += flow.counts();
        return result_;
    }

  private:
    void fail(const std::string& text) {
        const std::lock_guard lock(mutex_);
        if (!result_.has_failed()) text.copy(result_.failure.data(), result_.failure.size() - 1);
        is_over_ = true;
    }

    // Runs one step on all ranks. The text that the step returns reaches the peer as its `heard_`.
    template <class Step>
    void together(const Step& step) {
        std::string offer;
        try {
            if (peer_ != nullptr && !is_over_) offer = "+" + step();
        } catch (const std::exception& error) {
            fail(error.what());
        }
        launch_.share(offer);
        if (peer_ == nullptr) return;
        heard_ = launch_.fetch(peer_->rank);
        if (heard_.empty()) is_over_ = true;
        heard_.erase(0, 1);
    }

    [[nodiscard]] const Port& port() const { return node_.port(route_.local_port); }
    [[nodiscard]] bool connects_by_hand() const {
        return !options_.plan.is_reliable || options_.has_global_route;
    }
    [[nodiscard]] std::size_t flow_count() const {
        return std::size_t{options_.threads} * options_.queue_pairs;
    }

    std::string offer_terms() {
        const std::vector<Route> rails = node_.rails_to(*peer_);
        if (rails.empty())
            throw Error("no port has a route to " + peer_->host + "; run btl-rdma-info on both");
        Terms terms{route_ = rails.front(), {}};
        for (std::size_t index = 0; index < node_.members()[node_.self().value_or(0)].modex->ports.size();
             ++index) {
            const ibv_device_attr& limits = node_.port(index).device->limits;
            terms.scatter_entries.at(index) = {static_cast<std::uint32_t>(std::max(limits.max_sge, 1)),
                                               static_cast<std::uint32_t>(std::max(limits.max_sge_rd, 1))};
        }
        own_terms_ = terms;
        return pack<Terms>({terms});
    }

    std::string agree() {
        const Terms theirs = unpack<Terms>(heard_).at(0);
        const Route& other = theirs.route;
        if (!is_first_)
            route_ = {other.remote_port, other.local_port, other.remote_address, other.local_address};
        result_.route = route_;
        const auto &here = own_terms_.scatter_entries.at(route_.local_port),
                   &there = theirs.scatter_entries.at(route_.remote_port);
        FlowPlan& plan = options_.plan;
        plan.segments_per_send = std::min(here[0], there[0]);
        plan.segments_per_read = std::min({here[1], there[1], plan.segments_per_send});
        refuse_what_the_port_lacks();
        node_.set_shape(plan.shape());
        return "";
    }

    void refuse_what_the_port_lacks() const {
        const FlowPlan& plan = options_.plan;
        const auto refuse = [this](const std::string& option, const std::string& reason) {
            throw Error(port().name() + " cannot do " + option + ": " + reason);
        };
        if (port().kind == PortKind::kIwarp) {
            if (!plan.is_reliable) refuse("--transport uc", "iWARP has only reliable connections");
            if (options_.has_global_route) refuse("--grh", "iWARP has no global route header");
            if (plan.has(Operation::kWriteWithImmediate)) refuse("write-imm", "iWARP has no immediate data");
        }
        if (port().kind == PortKind::kInfiniBand && connects_by_hand() &&
            !in_same_subnet(port().gid, peer_->modex->ports.at(route_.remote_port).gid))
            refuse("--transport uc or --grh", "this tool routes between subnets only through a connector");
        const ibv_device_attr& limits = port().device->limits;
        const auto depth = static_cast<std::uint32_t>(std::min(limits.max_qp_wr, limits.max_cqe / 2));
        if (plan.shape().sends > depth) {
            refuse("--outstanding " + std::to_string(plan.outstanding),
                   "that takes " + std::to_string(plan.shape().sends) + " work requests, and a queue holds " +
                       std::to_string(depth));
        }
    }

    std::string make_flows() {
        for (std::size_t number = 1; is_first_ && !connects_by_hand() && number <= flow_count(); ++number)
            node_.connect(*peer_, number, route_);
        std::vector<FlowOffer> offers;
        for (std::size_t number = 1; number <= flow_count(); ++number) {
            const auto& qp = qps_.emplace_back(connects_by_hand()
                                                   ? std::make_shared<CheckQp>(port(), options_.plan.shape())
                                                   : node_.await(*peer_, number));
            offers.push_back({qp->destination(route_.local_address),
                              flows_.emplace_back(options_.plan, port(), qp).target()});
        }
        return pack(offers);
    }

    std::string prepare_flows() {
        const std::vector<FlowOffer> offers = unpack<FlowOffer>(heard_);
        for (std::size_t index = 0; index < flows_.size(); ++index) {
            if (connects_by_hand()) {
                qps_[index]->connect_by_hand(offers.at(index).destination, route_.local_address,
                                             options_.has_global_route, node_.settings());
            }
            flows_[index].prepare(offers.at(index).target, is_first_ || options_.both_sides,
                                  !is_first_ && !port().device->capabilities.responder_may_send_first);
        }
        return "";
    }

    // One thread's loop. It goes on answering after its own requests are done, until the peer's are done too.
    void work(std::size_t first_flow) try {
        std::uint64_t reported = 0;
        for (bool was_done = false; !is_over_;) {
            bool has_worked = false, is_done = true;
            std::uint64_t requests = 0;
            for (std::size_t index = first_flow; index < first_flow + options_.queue_pairs; ++index) {
                has_worked = flows_[index].step() || has_worked;
                is_done = is_done && flows_[index].is_done();
                requests += flows_[index].counts().requests;
            }
            requests_ += requests - std::exchange(reported, requests);
            if (is_done && !std::exchange(was_done, true)) ++threads_done_;
            if (!has_worked) std::this_thread::sleep_for(20us);
        }
    } catch (const Error& error) {
        fail(error.what());
    }

    std::string drive() {
        const Clock::time_point start = Clock::now();
        for (std::size_t thread = 0; thread < options_.threads; ++thread)
            threads_.emplace_back([this, thread] { work(thread * options_.queue_pairs); });
        Progress progress(launch_.rank() == 0);
        std::uint64_t seen = 0;
        for (Clock::time_point moved = start; threads_done_ < options_.threads && !is_over_;
             std::this_thread::sleep_for(2ms)) {
            if (const std::uint64_t now = requests_; std::exchange(seen, now) != now) moved = Clock::now();
            if (Clock::now() - moved > node_.settings().timeout)
                throw Error("nothing has got through for the time-out");
            progress.show("stressing: " + std::to_string(seen) + " of " +
                          std::to_string(flow_count() * options_.plan.iterations) + " requests");
        }
        result_.seconds = std::chrono::duration<double>(Clock::now() - start).count();
        return "";
    }

    Launch& launch_;
    LocalNode& node_;
    StressOptions options_;
    const Member* peer_ = nullptr;
    bool is_first_ = false;
    Route route_;
    Terms own_terms_{};
    std::string heard_;
    std::mutex mutex_;
    SideResult result_;
    std::atomic<bool> is_over_ = false;
    std::atomic<std::uint64_t> requests_ = 0;
    std::atomic<std::uint32_t> threads_done_ = 0;
    std::vector<std::shared_ptr<CheckQp>> qps_;
    std::deque<Flow> flows_;
    std::vector<std::jthread> threads_;
};

// Returns the exit status, and prints the pair unless it is added to `json`.
int report_pair(const std::array<const Member*, 2>& pair, const std::array<SideResult, 2>& sides,
                const FlowPlan& plan, Json* json) {
    FlowCounts counts = sides[0].counts;
    counts += sides[1].counts;
    const std::size_t culprit = sides[0].has_failed() ? 0 : 1;
    const SideResult& failed = sides.at(culprit);
    const std::string failure =
        failed.has_failed() ? pair.at(culprit)->host + ": " + failed.failure.data() : "";
    const bool is_clean =
        failure.empty() && counts.lost + counts.wrong == 0 && counts.checked == counts.requests;
    const double seconds = std::max({sides[0].seconds, sides[1].seconds, 1e-6});
    const double speed =
        1e-6 * static_cast<double>(counts.requests) * plan.segments * plan.segment_bytes / seconds;
    const auto port = [&](std::size_t side) {
        return failed.is_refused
                   ? ""
                   : " " + pair.at(side)->modex->ports.at(sides.at(side).route.local_port).name();
    };
    const std::string ends = pair[0]->host + port(0) + " and " + pair[1]->host + port(1);
    if (json != nullptr) {
        Json one = Json::object();
        one.set("ends", ends)
            .set("passed", is_clean)
            .set("failure", failure.empty() ? Json() : Json(failure));
        one.set("requests", counts.requests).set("checked", counts.checked).set("lost", counts.lost);
        json->add(one.set("wrong", counts.wrong).set("megabytes_per_second", speed));
    } else if (!failure.empty()) {
        std::printf("%s: %s: %s\n", failed.is_refused ? "REFUSED" : "FAILED", ends.c_str(), failure.c_str());
    } else {
        std::printf("%s: %s: %lu requests, %lu checked, %lu lost, %lu wrong; %.1f MB/s\n",
                    is_clean                                 ? "passed"
                    : counts.wrong == 0 && !plan.is_reliable ? "LOSSY"
                                                             : "FAILED",
                    ends.c_str(), counts.requests, counts.checked, counts.lost, counts.wrong, speed);
    }
    return is_clean ? kHealthy : failed.is_refused ? kCannotRun : kFaultFound;
}

}  // namespace

std::vector<Operation> parse_operations(const std::string& list) {
    std::vector<Operation> operations;
    const std::vector<std::string> names = split_names(list);
    for (const std::string& name : names) {
        const auto* found = std::ranges::find(kOperationNames, name);
        if (found != kOperationNames.end())
            operations.push_back(static_cast<Operation>(found - kOperationNames.begin()));
    }
    if (names.empty() || operations.size() != names.size())
        throw Error("a comma-separated list of send, read, write and write-imm");
    return operations;
}

void validate(const StressOptions& options) {
    const FlowPlan& plan = options.plan;
    if (!plan.is_reliable && plan.has(Operation::kRead))
        throw Error("--transport uc cannot do read: an unreliable connection has no RDMA read");
    if (plan.segment_bytes % 8 != 0)
        throw Error("--segment-size is " + std::to_string(plan.segment_bytes) + "; allowed: a multiple of 8");
    if (std::uint64_t{plan.segments} * plan.segment_bytes > 8ULL << Place::kWordBits)
        throw Error("--segments times --segment-size is too large; allowed: 128 MiB");
}

int run_stress(Launch& launch, LocalNode& node, StressOptions options, bool as_json) {
    const FlowPlan plan = options.plan;
    Side side(launch, node, std::move(options));
    launch.share(pack<SideResult>({side.run()}));
    if (launch.rank() != 0) return kHealthy;

    const std::vector<Member>& members = node.members();
    const auto result_of = [&](std::size_t index) {
        return unpack<SideResult>(launch.fetch(members[index].rank)).at(0);
    };
    Json pairs = Json::array();
    int status = kHealthy;
    for (std::size_t first = 0; first + 1 < members.size(); first += 2) {
        status = std::max(
            status, report_pair({&members[first], &members[first + 1]},
                                {result_of(first), result_of(first + 1)}, plan, as_json ? &pairs : nullptr));
    }
    if (members.size() % 2 != 0)
        std::fprintf(stderr, "%s has no partner, and was left out\n", members.back().host.c_str());
    if (as_json)
        std::puts(Json::object().set("passed", status == kHealthy).set("pairs", pairs).text().c_str());
    return status;
}

}  // namespace btl_rdma::tools
