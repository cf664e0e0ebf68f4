#include "tools/check/link_meter.hpp"

#include <sched.h>

#include "tools/check/grades.hpp"
#include "tools/check/pattern.hpp"

namespace btl_rdma::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBlockWords = 16 * 1024;
constexpr std::size_t kBlocks = 4;
constexpr std::size_t kWords = kBlocks * kBlockWords;
// Soft-iWARP can overlook a connection's first request until more data arrives, so a small write follows a
// first request that goes unanswered.
constexpr int kMostNudges = 4;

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
        for (const auto start = Clock::now(); times.size() < 500 && needs_more(times, start, 5, 100ms);)
            times.push_back(time_of(IBV_WR_RDMA_READ, 0, 1));
        return 1e6 * median_of(times);
    }

    double megabytes_per_second() {
        std::vector<double> times;
        for (const auto start = Clock::now(); needs_more(times, start, 3, 200ms);) {
            const std::span<std::uint64_t> words = local_.words();
            const std::uint64_t round = next_round();
            for (std::size_t at = 0; at < kWords; ++at) words[at] = pattern_at({round, at});
            const double writing = time_of(IBV_WR_RDMA_WRITE, kBlocks, kBlockWords);
            std::ranges::fill(words, 0);
            times.push_back(std::max(writing, time_of(IBV_WR_RDMA_READ, kBlocks, kBlockWords)));
            for (std::size_t at = 0; at < kWords; ++at) {
                if (words[at] != pattern_at({round, at})) throw WrongData();
            }
        }
        return 8e-6 * kWords / median_of(times);
    }

  private:
    // On a link that crawls, fewer samples must do, since all hosts wait for this one.
    [[nodiscard]] bool needs_more(const std::vector<double>& times, Clock::time_point start,
                                  std::size_t samples, Clock::duration length) const {
        return times.empty() || Clock::now() - start < (times.size() < samples ? timeout_ : length);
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
            if (nudges_ < kMostNudges && Clock::now() - start > (nudges_ + 1) * 250ms) {
                post(IBV_WR_RDMA_WRITE, kWords, 1, 0);
                ++nudges_;
            }
        }
        nudges_ = kMostNudges;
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
    int nudges_ = 0;
};

}  // namespace

Region make_meter_region(const Port& port) { return {port, kWords + 1}; }

Speed measure_speed(CheckQp& qp, Region& local, const Target& target, Clock::duration timeout) {
    LinkMeter meter(qp, local, target, timeout);
    return {static_cast<float>(meter.microseconds()), static_cast<float>(meter.megabytes_per_second())};
}

}  // namespace btl_rdma::tools
