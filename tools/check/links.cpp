#include "tools/check/links.hpp"

#include <sched.h>

#include <algorithm>

#include "tools/check/pattern.hpp"
#include "tools/check/progress.hpp"

namespace btl_rdma::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kMostHostsInFull = 32;
constexpr std::uint32_t kSampledRounds = 4;
constexpr std::size_t kBlockWords = 16 * 1024;
constexpr std::size_t kBlocks = 4;
constexpr std::size_t kWords = kBlocks * kBlockWords;

struct Target {
    std::uint64_t address;
    std::uint32_t key;
};

// Drives one link from this end alone.
class LinkMeter {
  public:
    LinkMeter(CheckQp& qp, Region& local, const Target& target, Clock::duration timeout)
        : qp_(qp), local_(local), target_(target), timeout_(timeout) {}
    ~LinkMeter() { qp_.stop(); }
    LinkMeter(const LinkMeter&) = delete;
    LinkMeter& operator=(const LinkMeter&) = delete;

    double microseconds() {
        std::vector<double> times;
        for (const auto end = Clock::now() + 100ms;
             times.size() < 5 || (times.size() < 500 && Clock::now() < end);)
            times.push_back(time_of(IBV_WR_RDMA_READ, 0, 1));
        return 1e6 * median(times);
    }

    double megabytes_per_second() {
        std::vector<double> times;
        for (const auto end = Clock::now() + 200ms; times.size() < 3 || Clock::now() < end;) {
            const std::span<std::uint64_t> words = local_.words();
            const std::uint64_t round = next_round();
            for (std::size_t at = 0; at < kWords; ++at) words[at] = pattern_at({round, at});
            const double writing = time_of(IBV_WR_RDMA_WRITE, kBlocks, kBlockWords);
            std::ranges::fill(words, 0);
            times.push_back(std::max(writing, time_of(IBV_WR_RDMA_READ, kBlocks, kBlockWords)));
            for (std::size_t at = 0; at < kWords; ++at) {
                if (words[at] != pattern_at({round, at})) throw Error("data came back wrong");
            }
        }
        return 8e-6 * kWords / median(times);
    }

  private:
    static double median(std::vector<double>& values) {
        std::ranges::sort(values);
        return values[values.size() / 2];
    }

    void post(ibv_wr_opcode opcode, std::size_t first_word, std::size_t words, unsigned flags) {
        ibv_send_wr request{};
        request.opcode = opcode;
        request.send_flags = flags;
        request.wr.rdma = {target_.address + 8 * first_word, target_.key};
        ibv_sge entry = local_.entry(first_word, words);
        qp_.post(request, {&entry, 1});
    }

    // A small read follows writes, since on iWARP a write completes before it has arrived.
    double time_of(ibv_wr_opcode opcode, std::size_t blocks, std::size_t block_words) {
        const Clock::time_point start = Clock::now();
        const bool ends_in_read = opcode == IBV_WR_RDMA_READ && blocks != 0;
        for (std::size_t block = 0; block < blocks; ++block) {
            post(opcode, block * block_words, block_words,
                 ends_in_read && block + 1 == blocks ? IBV_SEND_SIGNALED : 0);
        }
        if (!ends_in_read) post(IBV_WR_RDMA_READ, kWords, 1, IBV_SEND_SIGNALED);
        for (ibv_wc completion{}; !qp_.poll(completion); sched_yield()) {
            if (Clock::now() - start > timeout_) throw Error("the peer's adapter stopped answering");
        }
        return std::chrono::duration<double>(Clock::now() - start).count();
    }

    // The first round's number comes from the clock, so that data left in the target by an earlier
    // measurement cannot pass the check.
    static std::uint64_t next_round() {
        static std::uint64_t round = static_cast<std::uint32_t>(Clock::now().time_since_epoch().count());
        return ++round;
    }

    CheckQp& qp_;
    Region& local_;
    Target target_;
    Clock::duration timeout_;
};

void note_failure(LinkResult& result, const std::string& text) {
    text.copy(result.failure.data(), result.failure.size() - 1);
}

void measure_pair(LocalNode& node, std::vector<Region>& regions, const std::vector<Target>& targets,
                  LinkResult pair, std::vector<LinkResult>& results) {
    const Member& peer = node.members()[pair.to];
    const std::vector<Route> rails = node.rails_to(peer);
    if (rails.empty())
        note_failure(results.emplace_back(pair), "no port of one has a route to a port of the other");
    for (const Route& rail : rails) node.connect(peer, 1 + rail.local_port, rail);
    for (const Route& rail : rails) {
        LinkResult& result = results.emplace_back(pair);
        result.route = rail;
        try {
            const std::shared_ptr<CheckQp> qp = node.await(peer, 1 + rail.local_port);
            LinkMeter meter(*qp, regions.at(rail.local_port), targets.at(rail.remote_port),
                            node.settings().timeout);
            result.microseconds = meter.microseconds();
            result.megabytes_per_second = meter.megabytes_per_second();
        } catch (const Error& error) {
            note_failure(result, error.what());
        }
    }
}

}  // namespace

// The circle method of round-robin tournaments. With an odd number of hosts, one sits out each round.
std::vector<Pairing> plan_rounds(std::uint32_t hosts) {
    const std::uint32_t circle = (hosts + 1) / 2 * 2 - 1;
    const std::uint32_t count = hosts <= kMostHostsInFull ? circle : kSampledRounds;
    std::vector<Pairing> rounds(count);
    for (std::uint32_t index = 0; index < count; ++index) {
        const std::uint32_t turn = index * circle / count;
        if (circle < hosts) rounds[index].emplace_back(turn, circle);
        for (std::uint32_t step = 1; step <= circle / 2; ++step)
            rounds[index].emplace_back(
                std::minmax({(turn + step) % circle, (turn + circle - step) % circle}));
    }
    return rounds;
}

std::vector<LinkResult> measure_links(Launch& launch, LocalNode& node) {
    const std::vector<Member>& members = node.members();
    const std::optional<std::size_t> self = node.self();
    // A host is in one pair at a time, so each port's region serves both as target and as source.
    std::vector<Region> regions;
    std::vector<Target> own;
    for (std::size_t port = 0; self && members[*self].modex && port < members[*self].modex->ports.size();
         ++port) {
        const Region& region = regions.emplace_back(node.port(port), kWords + 1);
        own.push_back({region.address(), region.remote_key()});
    }
    launch.share(pack(own));

    std::vector<LinkResult> results;
    const std::vector<Pairing> rounds = plan_rounds(members.size());
    Progress progress(launch.rank() == 0);
    for (std::size_t round = 0; round < rounds.size(); ++round) {
        progress.show("checking " + std::to_string(members.size()) + " hosts: round " +
                      std::to_string(round + 1) + " of " + std::to_string(rounds.size()));
        for (const auto& [from, to] : rounds[round]) {
            if (from == self)
                measure_pair(node, regions, unpack<Target>(launch.fetch(members[to].rank)), {from, to, {}},
                             results);
        }
        launch.barrier();
    }

    launch.share(pack(results));
    results.clear();
    for (std::size_t index = 0; launch.rank() == 0 && index < members.size(); ++index) {
        for (const LinkResult& result : unpack<LinkResult>(launch.fetch(members[index].rank)))
            results.push_back(result);
    }
    return results;
}

}  // namespace btl_rdma::tools
